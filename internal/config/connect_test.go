package config

import (
	"strings"
	"testing"
)

func TestConnectsKeysAreAcceptedOrRefusedWithTheirEquivalent(t *testing.T) {
	c := mustParse(t, "schema_registry: {url: 'https://registry.test'}\nkafka: {delivery: at_least_once}", nil)
	for definition, want := range map[string]string{
		"key.converter=org.apache.kafka.connect.storage.StringConverter":                                              "",
		"value.converter=org.apache.kafka.connect.json.JsonConverter value.converter.schemas.enable=False":            "",
		"value.converter=io.confluent.connect.avro.AvroConverter format=avro":                                         "",
		"errors.tolerance=all errors.log.enable=true errors.retry.timeout=-1":                                         "",
		"exactly.once.support=requested transaction.boundary=poll":                                                    "",
		"key.converter=io.confluent.connect.avro.AvroConverter":                                                       "can only be StringConverter…key_field",
		"value.converter=io.confluent.connect.avro.AvroConverter":                                                     "can only be JsonConverter…set format",
		"value.converter.schemas.enable=true":                                                                         "can only be false",
		"value.converter.basic.auth.user.info=" + canary:                                                              "not supported…schema_registry",
		"value.converter=ProtobufConverter key.converter=ProtobufConverter format=Protobuf key_format=record":         "",
		"value.converter=JsonSchemaConverter format=json_schema":                                                      "",
		"value.converter.schemas.enable=true key.converter.schemas.enable=true format=connect_json envelope=debezium": "",
		"key.converter=StringConverter envelope=debezium":                                                             "can only be JsonConverter…key_format",
		"errors.tolerance=none":                   "can only be all…dead-letter",
		"errors.deadletterqueue.topic.name=dlq":   "dead-letter",
		"exactly.once.support=required":           "kafka.delivery",
		"topic.creation.default.partitions=3":     "partitions",
		"producer.override.compression.type=gzip": "compression",
		"transforms.mask.type=MaskField":          "mask",
	} {
		flat := variables{"table": "incident"}
		for pair := range strings.FieldsSeq(definition) {
			key, value, _ := strings.Cut(pair, "=")
			flat[key] = value
		}
		_, err := c.StreamFromFlat("p1", flat)
		if want == "" {
			wantProblems(t, err)
		} else if wantProblems(t, err, want); strings.Contains(err.Error(), canary) {
			t.Errorf("the value is in %v", err)
		}
	}
	_, err := Default().StreamFromFlat("p1", variables{"table": "incident", "exactly.once.support": "required"})
	wantProblems(t, err)
}
