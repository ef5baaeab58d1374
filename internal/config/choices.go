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
	Omit      = "omit" // with the masks, the actions of a privacy rule
	Publish   = "publish"
)

// Off is the value that disables listen, and any number or duration that can be switched off.
const Off = "off"
