// Package config declares every setting once, and reads them from YAML and the environment.
package config

import "time"

// Config is a worker's whole configuration, with defaults applied.
type Config struct {
	Name              string
	Listen            string
	ListenSet         bool // the user gave listen, so run --once listens too
	WorkerID          string
	AdminToken        Secret
	LogLevel          string
	DetailPages       int
	DetailItems       int
	ServiceNow        ServiceNow
	Profiles          map[string]Login
	Kafka             Kafka
	SchemaRegistry    SchemaRegistry
	ExcludeTables     []string
	DiscoveryInterval time.Duration
	Defaults          Stream
	Streams           []Stream
	Shares            []Share
}

// ServiceNow says how to reach the instance.
type ServiceNow struct {
	URL          string // scheme and host, no trailing slash
	AllowHTTP    bool
	InstanceName string
	Login
	TLS                TLS
	MaxConnections     int
	MaxRequestsPerHour int
	Timeout            time.Duration
	Retries            int
	BatchAPI           bool
	Gzip               bool
	APIPath            string
	ExtraHeaders       map[string]Secret
	QueryNoDomain      bool
	QueryCategory      string
}

// Login is one way in; which one follows from the fields that are set.
type Login struct {
	Username     string
	Password     Secret
	ClientID     string
	ClientSecret Secret
	RefreshToken Secret
	TokenURL     string
	Scope        string
	APIKey       Secret
	BearerToken  Secret
	JWT          JWT
}

// JWT configures the OAuth JWT bearer grant.
type JWT struct {
	KeyFile   string
	KeyID     string
	Subject   string
	Algorithm string
}

// TLS is the same block under servicenow, kafka and schema_registry.
type TLS struct {
	Enabled  bool
	CAFile   string
	CertFile string
	KeyFile  string
}

// Kafka says how to reach the cluster and how to write to it.
type Kafka struct {
	Brokers           []string
	TLS               TLS
	SASL              SASL
	Delivery          string // ExactlyOnce or AtLeastOnce
	Compression       string // none, snappy, lz4, zstd, gzip
	CreateTopics      bool
	Partitions        int // -1: the broker's default
	ReplicationFactor int // -1: the broker's default
	TopicConfig       map[string]string
	StatePartitions   int
	MaxMessageBytes   int // used where a topic's own limit cannot be read
}

// SASL is the login to Kafka.
type SASL struct {
	Mechanism    string // PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM
	Username     string
	Password     Secret
	Token        Secret
	TokenURL     string
	ClientID     string
	ClientSecret Secret
	Scope        string
	Extensions   map[string]string
}

// SchemaRegistry says how to reach the registry that Avro needs.
type SchemaRegistry struct {
	URL          string
	Username     string
	Password     Secret
	Token        Secret
	TLS          TLS
	AutoRegister bool
}

// Stream holds the settings of one table, view or pattern.
type Stream struct {
	Table             string
	Name              string // empty for a pattern
	Active            bool
	Topic             string // may hold {table}, {stream} and {instance}
	Mode              string
	Start             Time
	Filter            string
	OnFilterExit      string
	TimestampField    string
	Fields            []string
	ExcludeFields     []string
	Actions           []string
	ChangedOnly       bool
	KeyField          string
	KeyPrefix         string
	KeyCustomPrefix   string
	KeySeparator      *string // nil: the default of the prefix
	Headers           []string
	Format            string
	Values            string
	References        string
	Subject           string
	DisplayValues     []string
	DeleteFormat      string
	PageSize          int
	PollInterval      time.Duration
	Lookback          time.Duration
	SweepInterval     time.Duration
	ReconcileInterval time.Duration
	// ReconcileMaxDeletePercent is the share of a table that one reconcile may delete.
	ReconcileMaxDeletePercent int
	BackfillWindow            Window
	Transforms
}

// Transforms reshape rows on their way out.
type Transforms struct {
	SkipIf  string
	Set     map[string]string // field to expression
	Rename  map[string]string // old name to new
	Mask    map[string]string // field to MaskBlank or MaskHash
	MaskKey Secret
}

// Share is a finite export.
type Share struct {
	Stream
	Topics    []string // several spread the ranges; empty uses Stream.Topic
	IDs       []string // ids, or one "@file"
	Limit     int
	OrderBy   string // a column, with a leading "-" for descending
	Jobs      int
	SinceLast bool
	Archive   bool
	Children  bool
	With      []string // journal, audit, history, attachments, schema
	Related   []string // TABLE.FIELD
	As        string
	Confirm   bool
	Schedule  string
	Worker    string
	Endpoint  *Endpoint
}

// The values of the settings that offer a choice.
const (
	ExactlyOnce = "exactly_once"
	AtLeastOnce = "at_least_once"

	InitialAndIncremental = "initial_and_incremental"
	Initial               = "initial"
	Incremental           = "incremental"

	Insert = "insert"
	Update = "update"
	Delete = "delete" // an action, and a value of on_filter_exit
	Ignore = "ignore"

	PrefixNone     = "none"
	PrefixInstance = "instance"
	PrefixCustom   = "custom"

	JSON  = "json"
	Avro  = "avro"
	Typed = "typed"
	Raw   = "raw"

	ReferenceRecord = "record"
	ReferenceID     = "id"

	SubjectTopic = "topic" // <topic>-value
	SubjectTable = "table" // sn_<table>

	DeleteRecord    = "record"
	DeleteTombstone = "tombstone"
	DeleteBoth      = "both"

	MaskBlank = "blank"
	MaskHash  = "hash"
)
