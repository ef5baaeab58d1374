# yaml-language-server: $schema=../../nowstream.schema.json
#
# Incidents as Avro, with the keys and headers that Stream Producer documents.
#
#   SERVICENOW_PASSWORD=… nowstream run --config examples/config/avro.yaml
#
# To see one message first: nowstream payload incident --config examples/config/avro.yaml

servicenow:
  url: https://acme.service-now.com
  username: kafka
  instance_name: acme # the keys' prefix; it stays the same if the address changes

kafka:
  brokers: [localhost:9092]

schema_registry:
  url: http://localhost:8081

defaults:
  format: avro
  key_prefix: instance # acme:<sys_id>

streams:
  - table: incident
    headers: [priority, assignment_group] # as <value>:<label> and <id>:<display>
    delete_format: both # a record, then a tombstone for compacted topics

  # A second stream of the same table needs a name, and has its own cursor.
  - table: incident
    name: urgent
    topic: servicenow.{table}.{stream}
    filter: active=true^priority<=2
    on_filter_exit: delete # an incident that closes leaves the topic
    fields: [number, short_description, priority, state, caller_id.email]
    changed_only: true
