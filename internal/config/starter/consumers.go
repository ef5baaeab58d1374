package starter

// Consumer is a program that reads the topics, with the settings that suit it.
type Consumer struct {
	Name, Title string
	// defaults are lines for the block of that name, each with its reason.
	defaults []string
	// advice says what the consumer itself needs.
	advice []string
	// example is its configuration in examples/consumers, if there is one.
	example       string
	needsRegistry bool
}

const (
	connectJSON = "format: connect_json # each message holds its schema, so no registry is needed"
	avro        = "format: avro # the columns and their types come from the registry"
	flatAvro    = "references: id # a reference is its sys_id, not a nested record"
	native      = "values: native # durations in seconds, and money as a decimal"
	envelope    = "envelope: debezium # before, after and op, so that a delete is a message with a value"
	recordKey   = "key_format: record # the key is a struct, which names the primary key's column"
	bothDeletes = "delete_format: both # the consumer only appends, so a delete is a record as well as a tombstone"

	committed     = "Read with isolation.level=read_committed."
	sinkCommitted = "Give the sink JsonConverter for keys and values, and consumer.override.isolation.level=read_committed."
)

// Consumers lists those that Write knows. The first is the default.
var Consumers = []Consumer{
	{
		Name: "json", Title: "any program that reads JSON",
		advice: []string{"The key is the row's sys_id, the value is the row, and a delete is a tombstone.", committed},
	},
	{
		Name: "avro", Title: "any program that reads Avro from a schema registry", defaults: []string{avro}, needsRegistry: true,
		advice: []string{"The key is the row's sys_id as text, and a delete is a tombstone.", committed}, example: "consume.py",
	},
	{
		Name: "jdbc", Title: "Kafka Connect's JDBC sinks (Confluent, Aiven, Debezium)", defaults: []string{connectJSON, recordKey, native},
		advice: []string{
			sinkCommitted, "Set insert.mode=upsert, delete.enabled=true and pk.mode=record_key (primary.key.mode in Debezium's).",
		},
		example: "jdbc-debezium.json",
	},
	{
		Name: "iceberg", Title: "Apache Iceberg's sink", defaults: []string{connectJSON, envelope},
		advice:  []string{sinkCommitted, "It only appends. Its DebeziumTransform marks each row as I, U or D, for a later merge."},
		example: "iceberg-envelope.json",
	},
	{
		Name: "snowflake", Title: "Snowflake's sink", defaults: []string{bothDeletes},
		advice: []string{
			"Give the sink StringConverter for keys, JsonConverter with schemas.enable=false for values,",
			"behavior.on.null.values=IGNORE and consumer.override.isolation.level=read_committed.",
			"The header action, in RECORD_METADATA, tells a delete.",
		},
	},
	{
		Name: "clickhouse", Title: "ClickHouse's sink", defaults: []string{connectJSON, bothDeletes},
		advice: []string{sinkCommitted, "Use a ReplacingMergeTree by sys_id, and copy the header action into a column, which tells a delete."},
	},
	{
		Name: "flink", Title: "Flink's upsert-kafka",
		advice: []string{
			"Set key.format=raw, value.format=json, value.json.timestamp-format.standard=ISO-8601",
			"and properties.isolation.level=read_committed. The primary key is sys_id, and a time is TIMESTAMP_LTZ(3).",
		},
		example: "flink-upsert.sql",
	},
	{
		Name: "debezium", Title: "any reader of Debezium's JSON, such as Flink's debezium-json", defaults: []string{envelope},
		advice: []string{"The key is a struct of sys_id, and before holds the whole earlier row.", committed}, example: "flink-debezium.sql",
	},
	{
		Name: "kafka-streams", Title: "a KTable in Kafka Streams",
		advice: []string{"The key is a string, the value is JSON, and a tombstone removes the row.", committed}, example: "IncidentTable.java",
	},
	{
		Name: "ksqldb", Title: "ksqlDB", defaults: []string{avro, flatAvro}, needsRegistry: true,
		advice: []string{"Use CREATE TABLE with KEY_FORMAT='KAFKA' and VALUE_FORMAT='AVRO'.", committed},
	},
	{
		Name: "risingwave", Title: "RisingWave",
		advice: []string{"Use CREATE TABLE with FORMAT UPSERT ENCODE JSON, and INCLUDE KEY for its primary key.", committed},
	},
	{
		Name: "materialize", Title: "Materialize", defaults: []string{avro, flatAvro}, needsRegistry: true,
		advice: []string{"Use ENVELOPE UPSERT, with a KEY FORMAT of TEXT and a VALUE FORMAT of AVRO."},
	},
	{
		Name: "tableflow", Title: "Confluent's Tableflow", defaults: []string{avro, flatAvro, recordKey}, needsRegistry: true,
		advice: []string{"The topics are compacted, so Tableflow upserts. Add no envelope: it takes the row alone."},
	},
	{
		Name: "redpanda", Title: "Redpanda's Iceberg topics", defaults: []string{avro, flatAvro, bothDeletes}, needsRegistry: true,
		advice: []string{"Set the mode value_schema_id_prefix before the backfill. The header action, in the column redpanda, tells a delete."},
	},
}
