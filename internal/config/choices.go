package config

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

	JSON             = "json"
	ConnectJSON      = "connect_json"
	Avro             = "avro"
	JSONSchemaFormat = "json_schema"
	Protobuf         = "protobuf"

	EnvelopeNone = "none"
	Debezium     = "debezium"

	KeyText   = "text"
	KeyRecord = "record"

	Typed  = "typed"
	Raw    = "raw"
	Native = "native"

	// AllDisplayValues stands in display_values for every reference and choice.
	AllDisplayValues = "*"

	ReferenceRecord = "record"
	ReferenceID     = "id"

	SubjectTopic  = "topic"  // <topic>-value
	SubjectTable  = "table"  // sn_<table>
	SubjectRecord = "record" // the record's full name

	DeleteRecord    = "record"
	DeleteTombstone = "tombstone"
	DeleteBoth      = "both"

	MaskBlank = "blank"
	MaskHash  = "hash"
	Omit      = "omit" // with the masks, the actions of a privacy rule
	Publish   = "publish"
)

// Off is the value that disables listen, and any number or duration that can be switched off.
const Off = "off"
