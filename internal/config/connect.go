package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// connectKey is a key that Kafka Connect itself defines, and that so turns up in definitions made for any connector.
// A value is accepted if it describes what a stream does anyway, and it then changes nothing.
type connectKey struct {
	key        string   // a final * matches any ending
	accepted   []string // values, or classes without their package; * is any
	equivalent string
}

const (
	keysFollowKeyFormat = "keys are plain text, as StringConverter writes them, or with key_format: record in the value's format; key_field and key_prefix choose the text"
	registryIsOurs      = "the registry is schema_registry in the workers' file, and subject names the schema"
	rowsAreDeadLettered = "a row that cannot be published is always logged and noted in the workers' dead-letter topic, and the stream goes on"
	faultsAreRetried    = "a passing fault is retried without end; servicenow.retries in the workers' file bounds one request"
	commitsAreByPage    = "each page of rows is committed with its offset; page_size bounds it"
)

// encodingOf returns the settings that decide which converters describe a definition, before it has been read.
func encodingOf(defaults Stream, flat map[string]string) Stream {
	given := func(key, otherwise string) string {
		return cmp.Or(strings.ToLower(strings.TrimSpace(flat[key])), otherwise)
	}
	return Stream{Format: given("format", defaults.Format), KeyFormat: given("key_format", defaults.KeyFormat), Envelope: given("envelope", defaults.Envelope)}
}

// connectKeys returns those keys, the most specific first. What some accept depends on the other settings.
func (c *Config) connectKeys(s Stream) []connectKey {
	converter, support := cmp.Or(formats[s.Format].converter, formats[JSON].converter), []string{"requested"}
	schemas := []string{strconv.FormatBool(s.Format == ConnectJSON)}
	keyConverter, keySchemas := "StringConverter", []string{"false"}
	if s.HasRecordKey() {
		keyConverter, keySchemas = converter, schemas
	}
	if c.Kafka.Delivery != AtLeastOnce {
		support = append(support, "required")
	}
	anything, no := []string{"*"}, []string{"false"}
	return []connectKey{
		{key: "name", accepted: anything},
		{key: "connector.class", accepted: anything},
		{key: "tasks.max", accepted: anything},
		{key: "tasks.max.enforce", accepted: anything},
		{key: "config.action.reload", accepted: anything},
		{"key.converter", []string{keyConverter}, keysFollowKeyFormat},
		{"key.converter.schemas.enable", keySchemas, keysFollowKeyFormat},
		{"key.converter.*", nil, registryIsOurs},
		{"value.converter", []string{converter}, "set format, which is json or connect_json for JsonConverter, " +
			"avro for AvroConverter, json_schema for JsonSchemaConverter and protobuf for ProtobufConverter"},
		{"value.converter.schemas.enable", schemas, "format: connect_json is JSON with its schema, and format: json is without"},
		{"value.converter.*", nil, registryIsOurs},
		{"header.converter", []string{"SimpleHeaderConverter", "StringConverter"}, "headers are plain text; list fields in headers"},
		{"errors.tolerance", []string{"all"}, rowsAreDeadLettered},
		{"errors.log.enable", []string{"true"}, rowsAreDeadLettered},
		{"errors.log.include.messages", no, "the log names a row's id, and never holds its content"},
		{"errors.retry.timeout", []string{"-1"}, faultsAreRetried},
		{"errors.retry.*", nil, faultsAreRetried},
		{"errors.*", nil, rowsAreDeadLettered},
		{"exactly.once.support", support, "that is kafka.delivery in the workers' file"},
		{"transaction.boundary", []string{"poll"}, commitsAreByPage},
		{"transaction.boundary.*", nil, commitsAreByPage},
		{"offsets.storage.topic", nil, "offsets are kept in " + c.Name + ".offsets, after the workers' name"},
		{"topic.creation.*", nil, "use kafka.create_topics, partitions, replication_factor and topic_config in the workers' file"},
		{"producer.override.*", nil, "use the settings under kafka in the workers' file, such as compression and max_request_bytes"},
		{"transforms*", nil, "use fields, exclude_fields, rename, mask, set, key_field, headers and topic"},
		{"predicates*", nil, "use filter or skip_if"},
	}
}

// checkConnectKey reports whether the key is one of Connect's. It never shows the value, which may be a credential.
func (r report) checkConnectKey(known []connectKey, key, value string) bool {
	i := slices.IndexFunc(known, func(k connectKey) bool {
		prefix, open := strings.CutSuffix(k.key, "*")
		return k.key == key || open && strings.HasPrefix(key, prefix)
	})
	if i < 0 {
		return false
	}
	short := strings.TrimSpace(value[strings.LastIndex(value, ".")+1:])
	switch k := known[i]; {
	case slices.ContainsFunc(k.accepted, func(word string) bool { return word == "*" || strings.EqualFold(word, short) }):
	case len(k.accepted) == 0:
		r.failf(key, "Kafka Connect's %s is not supported", problem.Quote(key)).Remedyf("remove it: %s", k.equivalent)
	default:
		r.failf(key, "Kafka Connect's %s can only be %s here", problem.Quote(key), either(k.accepted)).Remedyf("change or remove it: %s", k.equivalent)
	}
	return true
}
