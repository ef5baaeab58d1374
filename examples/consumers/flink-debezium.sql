-- Incidents by priority, from a stream with `envelope: debezium`. Flink keeps no state for each row, and deduplicates nothing.
CREATE TABLE incident (
  sys_id STRING NOT NULL,
  priority BIGINT,
  reassignment_count BIGINT,
  sys_updated_on TIMESTAMP_LTZ(3)
) WITH (
  'connector' = 'kafka',
  'topic' = 'servicenow.incident.envelope',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.isolation.level' = 'read_committed',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'debezium-json',
  'debezium-json.timestamp-format.standard' = 'ISO-8601'
);

SELECT priority, COUNT(*) AS incidents, SUM(reassignment_count) AS reassignments, MAX(sys_updated_on) AS last_change
FROM incident
GROUP BY priority;
