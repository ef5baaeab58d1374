package config

import "github.com/twmb/franz-go/pkg/sr"

// formats says how the rest of Kafka's world knows each format. Package schema has their codecs.
var formats = map[string]struct {
	converter  string // Kafka Connect's class that reads it
	registered bool
	schemaType sr.SchemaType
}{
	JSON:             {converter: "JsonConverter"},
	ConnectJSON:      {converter: "JsonConverter"},
	Avro:             {"AvroConverter", true, sr.TypeAvro},
	JSONSchemaFormat: {"JsonSchemaConverter", true, sr.TypeJSON},
	Protobuf:         {"ProtobufConverter", true, sr.TypeProtobuf},
}

// NeedsRegistry reports whether the stream's format has a schema to register.
func (s Stream) NeedsRegistry() bool { return formats[s.Format].registered }

// SchemaType is what the registry calls the schemas of a stream that needs one.
func (s Stream) SchemaType() sr.SchemaType { return formats[s.Format].schemaType }

// HasEnvelope reports whether each change is wrapped in an envelope, which makes the topic a changelog.
func (s Stream) HasEnvelope() bool { return s.Envelope == Debezium }

// HasRecordKey reports whether the key is a struct in the stream's format, and not plain text.
func (s Stream) HasRecordKey() bool {
	return s.KeyFormat == KeyRecord || s.KeyFormat == "" && s.HasEnvelope()
}

// KeepsPrevious reports whether the ledger keeps each row as last published.
func (s Stream) KeepsPrevious() bool { return s.Previous || s.HasEnvelope() }
