# yaml-language-server: $schema=../../nowstream.schema.json
#
# Two tables as JSON, to the topics servicenow.incident and servicenow.sys_user.
#
#   SERVICENOW_PASSWORD=… nowstream run --config examples/config/minimal.yaml
#
# SERVICENOW_URL, SERVICENOW_USERNAME and KAFKA_BROKERS override the values here.

servicenow:
  url: https://acme.service-now.com
  username: kafka

kafka:
  brokers: [localhost:9092]

streams:
  - incident
  - sys_user
