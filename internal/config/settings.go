// Package config declares every setting once, and reads them from YAML and the environment.
//
// A setting is a struct field. Its tags drive the loader, the checks, docs/settings.md and the JSON Schema:
//
//	yaml      the key; the variable's name follows from it
//	doc       what it does, for users
//	default   as a user would type it
//	off       "true" lets a number or a duration be switched off, as a default of "off" does
//	choices   the values allowed, for text, the items of a list or the values of a map
//	min, max  the bounds of a number or a duration
//	env       on a block, the prefix of its variables; "-" if it has none
//	own       "true" for what each stream says for itself, and defaults cannot
package config

import "time"

// Config is a worker's whole configuration, with defaults applied.
type Config struct {
	Name              string            `yaml:"name" default:"nowstream" doc:"Names the consumer group, the transactional ids and the state topics. Workers with the same name share the streams. Letters, digits and '._-'."`
	Listen            string            `yaml:"listen" default:"127.0.0.1:8083" doc:"Address of the API, the metrics and the status page, or 'off'. 'run --once' listens only if this is set."`
	ListenSet         bool              `yaml:"-"` // the user gave listen, so run --once listens too
	WorkerID          string            `yaml:"worker_id" doc:"Tells this worker from the others; a restart under the same id resumes at once. By default host:port, or random for a process that does not listen. Letters, digits and '._-:[]'."`
	AdminToken        Secret            `yaml:"admin_token" doc:"Once set, every change over the API needs it. Without it, changes are taken only when 'listen' is a loopback address."`
	StateDir          string            `yaml:"state_dir" doc:"Where the worker keeps its copy of the ledger, which may be deleted at any time. By default in the user's cache folder, or in memory where that cannot be written."`
	ReconcileBudget   int               `yaml:"reconcile_budget" default:"5" min:"1" max:"100" doc:"The percentage of one connection's time that a worker spends on counts, and on the full passes of streams with no 'reconcile_interval' of their own."`
	LogLevel          string            `yaml:"log_level" default:"info" choices:"debug,info,warn,error" doc:"The least severe messages that are logged."`
	DetailPages       int               `yaml:"detail_pages" default:"5" min:"0" max:"1000" doc:"How many of a stream's last pages its execution details show."`
	DetailItems       int               `yaml:"detail_items" default:"1000" min:"0" max:"100000" doc:"How many of a stream's last items its execution details show."`
	ServiceNow        ServiceNow        `yaml:"servicenow" env:"SERVICENOW_" doc:"How to reach the instance. The way of logging in follows from the credentials that are set."`
	Profiles          map[string]Login  `yaml:"profiles" doc:"Other logins to the same instance, by name, for a share's 'as'."`
	Kafka             Kafka             `yaml:"kafka" env:"KAFKA_" doc:"How to reach the cluster and how to write to it."`
	SchemaRegistry    SchemaRegistry    `yaml:"schema_registry" env:"SCHEMA_REGISTRY_" doc:"The registry that 'avro', 'json_schema' and 'protobuf' need."`
	ExcludeTables     []string          `yaml:"exclude_tables" doc:"Tables, or patterns of them, that no pattern matches. A table named in a stream is read all the same."`
	DiscoveryInterval time.Duration     `yaml:"discovery_interval" default:"10m" min:"1ms" doc:"How often patterns are expanded again, to find new tables."`
	Privacy           map[string]string `yaml:"privacy" choices:"hash,blank,omit,publish" doc:"Rules by source column, as in 'sys_user.email: hash'. A rule follows the value into every stream and share. 'publish' lets an encrypted column leave."`
	Defaults          Stream            `yaml:"defaults" env:"NOWSTREAM_" doc:"Stream settings that every stream and share starts from."`
	Streams           []Stream          `yaml:"streams" doc:"The tables to follow. An item is a block of stream settings, or only a table's name."`
	Shares            []Share           `yaml:"shares" doc:"Finite exports, run by 'nowstream share' or on a schedule."`
}

// ServiceNow says how to reach the instance.
type ServiceNow struct {
	URL                string `yaml:"url" doc:"The instance's address, or only its name: 'acme' is 'https://acme.service-now.com'."` // scheme and host, no trailing slash
	AllowHTTP          bool   `yaml:"allow_http" default:"false" doc:"Allows an unencrypted address that is not on loopback."`
	InstanceName       string `yaml:"instance_name" doc:"Used by 'key_prefix: instance' and '{instance}'. By default the host's first label; that prefix needs it set outside service-now.com."`
	Login              `yaml:",inline"`
	TLS                TLS               `yaml:"tls" doc:"A private CA, or a client certificate for mutual TLS."`
	MaxConnections     int               `yaml:"max_connections" default:"4" min:"1" max:"64" doc:"The most requests that one worker has in flight. An instance node has about 4 integration slots."`
	MaxRequestsPerHour int               `yaml:"max_requests_per_hour" default:"off" min:"1" doc:"Paces all of a worker's streams, to stay inside an administrator's budget."`
	Timeout            time.Duration     `yaml:"timeout" default:"90s" min:"1ms" doc:"The longest that one request may take. The default is above the instance's own quota of 60 seconds."`
	Retries            int               `yaml:"retries" default:"5" min:"0" max:"100" doc:"Retries of one request, after which the stream backs off and tries again, and 'run --once' fails. Waiting out a 429 is no retry."`
	BatchAPI           bool              `yaml:"batch_api" default:"true" doc:"Asks many quiet tables for changes in one request to the Batch API."`
	Gzip               bool              `yaml:"gzip" default:"true" doc:"Asks for compressed replies."`
	APIPath            string            `yaml:"api_path" default:"/api/now" doc:"Where the REST API is, behind a gateway that moves it."`
	ExtraHeaders       map[string]Secret `yaml:"extra_headers" doc:"Headers sent with each request, for a gateway. A name that ends in '_file' takes its value from that file."`
	QueryNoDomain      bool              `yaml:"query_no_domain" default:"false" doc:"Reads the rows of every domain on a domain-separated instance."`
	QueryCategory      string            `yaml:"query_category" doc:"A query category that routes to a read replica. Only backfills and shares use it, since a replica may be stale."`

	guessedName bool // InstanceName is the first label of a host outside service-now.com
}

// Login is one way in; which one follows from the fields that are set.
type Login struct {
	Username     string `yaml:"username" doc:"With 'password': basic login. With a client as well: the OAuth password grant."`
	Password     Secret `yaml:"password" doc:"The user's password."`
	ClientID     string `yaml:"client_id" doc:"The OAuth client. With 'client_secret' alone: the client-credentials grant."`
	ClientSecret Secret `yaml:"client_secret" doc:"The OAuth client's secret."`
	RefreshToken Secret `yaml:"refresh_token" doc:"A refresh token obtained beforehand, used with the OAuth client."`
	TokenURL     string `yaml:"token_url" doc:"The token endpoint of another identity provider. By default the instance's own."`
	Scope        string `yaml:"scope" doc:"The OAuth scopes to ask for, separated by spaces."`
	Audience     string `yaml:"audience" doc:"The 'audience' to ask for, which some other identity providers need."`
	APIKey       Secret `yaml:"api_key" doc:"A REST API key."`
	BearerToken  Secret `yaml:"bearer_token" doc:"An access token that something else obtains and renews."`
	JWT          JWT    `yaml:"jwt" doc:"The OAuth JWT bearer grant, used with 'client_id'."`
}

// JWT configures the OAuth JWT bearer grant.
type JWT struct {
	KeyFile   string `yaml:"key_file" doc:"The PEM private key that signs the assertion."`
	KeyID     string `yaml:"key_id" doc:"The key id in the instance's JWT verifier map."`
	Subject   string `yaml:"subject" doc:"The user whom the assertion names."`
	Algorithm string `yaml:"algorithm" choices:"RS256,RS384,RS512,ES256,ES384,ES512" doc:"The signature's algorithm. By default it follows from the key."`
}

// TLS is the same block under servicenow, kafka and schema_registry.
type TLS struct {
	Enabled  bool   `yaml:"enabled" default:"false" doc:"Turns TLS on for Kafka, as any of the files also does. An https address needs no switch. For Kafka and the registry, credentials leave this host unencrypted only if 'false' is written out."`
	CAFile   string `yaml:"ca_file" doc:"PEM certificates to trust beside the system's."`
	CertFile string `yaml:"cert_file" doc:"The PEM client certificate, read again for each new connection."`
	KeyFile  string `yaml:"key_file" doc:"The client certificate's unencrypted PEM key."`
}

// Kafka says how to reach the cluster and how to write to it.
type Kafka struct {
	Brokers           []string          `yaml:"brokers" doc:"Bootstrap addresses, as host:port."`
	TLS               TLS               `yaml:"tls" doc:"Encryption, and a client certificate for mutual TLS."`
	SASL              SASL              `yaml:"sasl" doc:"The login to the cluster."`
	Delivery          string            `yaml:"delivery" default:"exactly_once" choices:"exactly_once,at_least_once" doc:"'at_least_once' is for clusters without transactions; a crash may then repeat messages."`
	Compression       string            `yaml:"compression" default:"snappy" choices:"none,snappy,lz4,zstd,gzip" doc:"How batches of messages are compressed."`
	CreateTopics      bool              `yaml:"create_topics" default:"true" doc:"Creates missing topics. Without it, only topics made beforehand are used."`
	Partitions        int               `yaml:"partitions" default:"-1" min:"-1" max:"100000" doc:"Partitions of a new data topic; -1 is the broker's default."`
	ReplicationFactor int               `yaml:"replication_factor" default:"-1" min:"-1" max:"32767" doc:"Replicas of a new topic. -1 is 3, or one on each broker if there are fewer, unless the cluster's default is higher."`
	TopicConfig       map[string]string `yaml:"topic_config" doc:"Kafka's own settings for a new data topic, such as 'retention.ms'. They override those that make it a table."`
	StatePartitions   int               `yaml:"state_partitions" default:"12" min:"1" max:"1000" doc:"Partitions of new state topics, and so the most workers that can share the streams. It cannot be changed afterwards."`
	MaxMessageBytes   int               `yaml:"max_message_bytes" default:"1000012" min:"1024" max:"104857600" doc:"The largest message, where a topic's own limit cannot be read. A larger row becomes a dead letter."`
	MaxRequestBytes   int               `yaml:"max_request_bytes" default:"104857600" min:"65536" max:"1073741824" doc:"The largest request to a broker, and so a bound on messages too. Azure Event Hubs needs 1000000."`

	AllowCleartext bool `yaml:"-"` // the user wrote tls.enabled: false
}

// SASL is the login to Kafka.
type SASL struct {
	Mechanism    string            `yaml:"mechanism" choices:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,AWS_MSK_IAM" doc:"How to log in. 'AWS_MSK_IAM' takes its credentials from AWS's usual sources."`
	Username     string            `yaml:"username" doc:"The user, for PLAIN and SCRAM."`
	Password     Secret            `yaml:"password" doc:"The password, for PLAIN and SCRAM."`
	Token        Secret            `yaml:"token" doc:"For OAUTHBEARER, a token that something else obtains and renews."`
	TokenURL     string            `yaml:"token_url" doc:"For OAUTHBEARER, the endpoint that grants tokens to the client."`
	ClientID     string            `yaml:"client_id" doc:"The OAuth client, with 'token_url'."`
	ClientSecret Secret            `yaml:"client_secret" doc:"The OAuth client's secret."`
	Scope        string            `yaml:"scope" doc:"The OAuth scopes to ask for, separated by spaces."`
	Audience     string            `yaml:"audience" doc:"The 'audience' to ask for, which some token servers need."`
	AllowHTTP    bool              `yaml:"allow_http" default:"false" doc:"Allows an unencrypted 'token_url' that is not on loopback."`
	Extensions   map[string]string `yaml:"extensions" doc:"OAUTHBEARER extensions, such as 'logicalCluster'."`
}

// SchemaRegistry says how to reach the registry that the formats with a registered schema need.
type SchemaRegistry struct {
	URL          string            `yaml:"url" doc:"The registry's address."`
	Username     string            `yaml:"username" doc:"The user or API key, for basic login."`
	Password     Secret            `yaml:"password" doc:"The password or API secret."`
	Token        Secret            `yaml:"token" doc:"A bearer token, in place of basic login."`
	TokenURL     string            `yaml:"token_url" doc:"The endpoint that grants tokens to the client, in place of 'token'."`
	ClientID     string            `yaml:"client_id" doc:"The OAuth client, with 'token_url'."`
	ClientSecret Secret            `yaml:"client_secret" doc:"The OAuth client's secret."`
	Scope        string            `yaml:"scope" doc:"The OAuth scopes to ask for, separated by spaces."`
	Audience     string            `yaml:"audience" doc:"The 'audience' to ask for, which some token servers need."`
	AllowHTTP    bool              `yaml:"allow_http" default:"false" doc:"Allows an unencrypted 'token_url' that is not on loopback."`
	ExtraHeaders map[string]Secret `yaml:"extra_headers" doc:"Headers sent with each request, such as the two that Confluent Cloud needs with OAuth. A name that ends in '_file' takes its value from that file."`
	TLS          TLS               `yaml:"tls" doc:"A private CA, or a client certificate for mutual TLS."`
	AutoRegister bool              `yaml:"auto_register" default:"true" doc:"Registers new schemas. Without it, each must have been registered beforehand."`
}

// Stream holds the settings of one table, view or pattern.
type Stream struct {
	Table                     string        `yaml:"table" own:"true" doc:"A table, a database view, a pattern ('inc%' or 'inc*'), or '\"%\"' for all that 'discover' includes."`
	Name                      string        `yaml:"name" own:"true" doc:"Names the cursor, and the stream in commands and the API. By default the table's name, as it always is for a pattern's tables. Letters, digits and '._$-'."` // empty for a pattern
	Active                    bool          `yaml:"active" default:"true" doc:"An inactive stream keeps its cursor and does not run."`
	Topic                     string        `yaml:"topic" default:"servicenow.{table}" doc:"Where messages go. May hold '{table}', '{stream}' and '{instance}'."`
	Mode                      string        `yaml:"mode" default:"initial_and_incremental" choices:"initial_and_incremental,initial,incremental" doc:"Whether to publish the existing rows, later changes, or both."`
	Start                     Time          `yaml:"start" doc:"Leaves out rows last changed before this time. By default all history is read; in incremental mode, what follows the first run."`
	Filter                    string        `yaml:"filter" doc:"An encoded query, as copied from a list's breadcrumb."`
	OnFilterExit              string        `yaml:"on_filter_exit" choices:"ignore,delete" doc:"With 'delete', a row that stops matching 'filter', or starts matching 'skip_if', is published as a delete. By default 'delete' on a table and 'ignore' on a feed."` // empty until ForTopic
	TimestampField            string        `yaml:"timestamp_field" doc:"The column that shows changes. By default 'sys_updated_on', else 'sys_created_on'. Setting it lets a view be tailed."`
	Fields                    []string      `yaml:"fields" doc:"The columns to publish, dot-walks included. By default all. 'sys_id' is always published."`
	ExcludeFields             []string      `yaml:"exclude_fields" doc:"Columns to leave out, besides those under 'defaults'. Only '[]' clears those."`
	Children                  bool          `yaml:"children" default:"false" doc:"Publishes the rows of child tables with the columns of their own class."`
	Variables                 bool          `yaml:"variables" default:"false" doc:"Adds 'variables', a map of the row's catalog answers by name. Masked answers are left out."`
	With                      []string      `yaml:"with" choices:"journal,changes,attachments,audit,history,schema" doc:"Records that belong to the rows, each kind on the topic '<topic>.<kind>'. 'audit', 'history' and 'schema' are for shares only."`
	Actions                   []string      `yaml:"actions" default:"insert,update,delete" choices:"insert,update,delete" doc:"The kinds of change to publish."`
	ChangedOnly               bool          `yaml:"changed_only" default:"false" doc:"Publishes an update only if a selected field changed."`
	Previous                  bool          `yaml:"previous" default:"false" doc:"Keeps each row as last published, in the ledger. Adds the header 'nowstream.changed', and 'old.<field>' and 'changed(\"<field>\")' in expressions."`
	KeyField                  string        `yaml:"key_field" default:"sys_id" doc:"The field whose value is the message's key. A reference gives its id, and an empty value falls back to 'sys_id'."`
	KeyPrefix                 string        `yaml:"key_prefix" default:"none" choices:"none,instance,custom" doc:"What goes before the key's value."`
	KeyCustomPrefix           string        `yaml:"key_custom_prefix" doc:"The prefix for 'key_prefix: custom', of up to 100 characters."`
	KeySeparator              *string       `yaml:"key_separator" doc:"Goes between prefix and value, unless the prefix ends with it. By default ':' for 'instance' and '-' for 'custom'."`                                  // nil: the default of the prefix
	KeyFormat                 string        `yaml:"key_format" choices:"text,record" doc:"The key as plain text, or as a struct of the key field in the stream's format. By default 'text', and 'record' with an envelope."` // see HasRecordKey
	Headers                   []string      `yaml:"headers" doc:"Fields to send as headers too, each under its own name."`
	Format                    string        `yaml:"format" default:"json" choices:"json,connect_json,avro,json_schema,protobuf" doc:"The encoding of the value. 'connect_json' holds its schema in each message. The last three need 'schema_registry.url'."`
	Envelope                  string        `yaml:"envelope" default:"none" choices:"none,debezium" doc:"'debezium' wraps each change in 'before', 'after', 'source', 'op' and 'ts_ms'. It implies 'previous'."`
	Values                    string        `yaml:"values" default:"typed" choices:"typed,native,raw" doc:"'typed' gives booleans, numbers and times. 'native' also gives durations in seconds, and money as a decimal beside '<field>_currency'. 'raw' keeps the Table API's strings."`
	References                string        `yaml:"references" default:"record" choices:"record,id" doc:"In Avro, a reference is a record of 'value' and 'display_value', or only the id."`
	Subject                   string        `yaml:"subject" default:"topic" choices:"topic,table,record" doc:"The schema's subject in the registry: '<topic>-value', 'sn_<table>', or the record's full name."`
	DisplayValues             []string      `yaml:"display_values" doc:"Fields whose display value is added as 'dv_<field>'. '\"*\"' is every reference and choice. Under 'defaults', a name that a table lacks is passed over."`
	DeleteFormat              string        `yaml:"delete_format" choices:"record,tombstone,both" doc:"A delete is a value that holds 'sys_id', a null value, or one after the other. By default 'tombstone' on a table and 'record' on a feed."` // empty until ForTopic
	PageSize                  int           `yaml:"page_size" default:"1000" min:"1" max:"10000" doc:"The most rows in one request. It shrinks when the instance struggles, then grows back."`
	PollInterval              time.Duration `yaml:"poll_interval" default:"5s" min:"1ms" doc:"How often the table is asked for changes."`
	Lookback                  time.Duration `yaml:"lookback" default:"10m" min:"0s" doc:"How late a commit may be and still be found by a sweep."`
	SweepInterval             time.Duration `yaml:"sweep_interval" default:"1m" min:"1ms" doc:"How often to look for late commits."`
	ReconcileInterval         time.Duration `yaml:"reconcile_interval" default:"24h" off:"true" min:"1ms" doc:"How often to compare every row, to find what no timestamp, audit row or count shows. The default keeps to 'reconcile_budget', and an interval that is set does not. 'off' turns off the counts too, but not the passes of a table or view whose changes or deletes nothing else can find."`
	ReconcileIntervalSet      bool          `yaml:"-"` // the user gave reconcile_interval
	ReconcileMaxDeletePercent int           `yaml:"reconcile_max_delete_percent" default:"20" min:"0" max:"100" doc:"The share of a topic's rows that may be deleted with no audit row, since lost access looks like deletion. Past it, such deletes are held."`
	BackfillWindow            Window        `yaml:"backfill_window" doc:"The hours in which heavy reads may run, such as '22:00-06:00 Europe/Berlin'; UTC without a zone. Live changes flow at all hours."`
	Transforms                `yaml:",inline"`

	// FromPattern is set for each of a pattern's streams.
	FromPattern bool      `yaml:"-"`
	Inherited   Inherited `yaml:"-"`
	// SameTopic holds the tables of the stream's pattern, if that sends them all to one topic.
	SameTopic TableSet `yaml:"-"`
	// InShare is set in the settings of a share.
	InShare bool `yaml:"-"`
}

// Transforms reshape rows on their way out.
type Transforms struct {
	SkipIf  string            `yaml:"skip_if" doc:"An expression. A row for which it is true is not published."`
	Set     map[string]string `yaml:"set" doc:"Computed fields, each with its expression."`
	Rename  map[string]string `yaml:"rename" doc:"Fields, each with its new name."`
	Mask    map[string]string `yaml:"mask" choices:"blank,hash" doc:"Fields to blank or to replace with a keyed hash, in keys and headers too, besides those under 'defaults'. Only '{}' clears those."`
	MaskKey Secret            `yaml:"mask_key" doc:"The key of the hash."`
}

// Share is a finite export.
type Share struct {
	Stream    `yaml:",inline"`
	Topics    []string  `yaml:"topics" doc:"Several topics to spread the ranges over, in place of 'topic'."`
	IDs       []string  `yaml:"ids" doc:"Exports only these sys_ids, or those in '\"@file\"'."`
	Limit     int       `yaml:"limit" default:"off" min:"1" doc:"The most rows to export."`
	OrderBy   string    `yaml:"order_by" doc:"The column to export in order of, with a leading '-' for descending."`
	Jobs      int       `yaml:"jobs" default:"0" min:"0" max:"16" doc:"How many ranges of sys_id are read at once; 0 is 'max_connections'."`
	SinceLast bool      `yaml:"since_last" default:"false" doc:"Exports only what changed since the last complete run."`
	Archive   bool      `yaml:"archive" default:"false" doc:"Publishes the archive table's rows as rows of the live table."`
	Related   []string  `yaml:"related" doc:"Other tables' records that refer to the rows, as TABLE.FIELD."`
	As        string    `yaml:"as" doc:"A login from 'profiles', so that the export holds only what that user may see."`
	Confirm   bool      `yaml:"confirm" default:"false" doc:"Reads the topic back, and shares what is missing again."`
	Schedule  string    `yaml:"schedule" doc:"When 'run' starts the share: five cron fields, or a word such as '@daily'."`
	Worker    string    `yaml:"worker" doc:"The 'worker_id' that runs the schedule. By default the shares spread over the workers."`
	Endpoint  *Endpoint `yaml:"endpoint" doc:"A paged API to read instead of a table."`
}
