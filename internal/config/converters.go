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

// SchemaType is what the registry calls the schemas of a stream that needs one.
func (s Stream) SchemaType() sr.SchemaType { return formats[s.Format].schemaType }
