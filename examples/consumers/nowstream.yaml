# yaml-language-server: $schema=../../nowstream.schema.json
#
# Incidents in the shape that each recipe in this folder reads. Keep the stream that yours needs: each one reads the table by itself.
#
#   SERVICENOW_PASSWORD=… nowstream run --config examples/consumers/nowstream.yaml

servicenow:
  url: https://acme.service-now.com
  username: kafka

kafka:
  brokers: [localhost:9092]

schema_registry: # only for the last three streams
  url: http://localhost:8081

defaults:
  topic: servicenow.{stream}

streams:
  # flink-upsert.sql, IncidentTable.java and iceberg-json.json
  - table: incident

  # flink-debezium.sql
  - table: incident
    name: incident.envelope
    envelope: debezium

  # jdbc-debezium.json
  - table: incident
    name: incident.connect
    format: connect_json
    key_format: record
    values: native

  # iceberg-flat.json, which cannot see tombstones, and jdbc-filter.json
  - table: incident
    name: incident.connect-both
    format: connect_json
    delete_format: both

  # iceberg-envelope.json and jdbc-envelope.json
  - table: incident
    name: incident.connect-envelope
    format: connect_json
    envelope: debezium

  # consume.py
  - {table: incident, name: incident.avro, format: avro}
  - {table: incident, name: incident.json_schema, format: json_schema}
  - {table: incident, name: incident.protobuf, format: protobuf}
