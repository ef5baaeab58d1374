-- Incidents by priority, from the default topic. Declare only the columns that you use.
CREATE TABLE incident (
  sys_id STRING NOT NULL,
  priority BIGINT,
  reassignment_count BIGINT,
  sys_updated_on TIMESTAMP_LTZ(3),
  PRIMARY KEY (sys_id) NOT ENFORCED
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = 'servicenow.incident',
  'properties.bootstrap.servers' = 'localhost:9092',
  'properties.isolation.level' = 'read_committed',
  'key.format' = 'raw',
  'value.format' = 'json',
  'value.json.timestamp-format.standard' = 'ISO-8601'
);

SELECT priority, COUNT(*) AS incidents, SUM(reassignment_count) AS reassignments, MAX(sys_updated_on) AS last_change
FROM incident
GROUP BY priority;
