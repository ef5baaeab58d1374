# yaml-language-server: $schema=../../nowstream.schema.json
#
# Every table that "nowstream discover" includes, at a pace that the instance's owners can agree to.
#
#   SERVICENOW_PASSWORD=… nowstream check --config examples/config/whole-instance.yaml
#   SERVICENOW_PASSWORD=… nowstream run --config examples/config/whole-instance.yaml

servicenow:
  url: https://acme.service-now.com
  username: kafka
  max_connections: 2 # half of a node's integration slots
  max_requests_per_hour: 20000

kafka:
  brokers: [localhost:9092]

# The rows of task are also those of incident, problem and its other children.
exclude_tables: [task, u_import_%]

defaults:
  poll_interval: 1m
  sweep_interval: 5m

streams:
  # A table that is named has these settings, and not the pattern's.
  - table: incident
    poll_interval: 5s

  - table: "%"
    backfill_window: 22:00-06:00 Europe/Berlin # live changes flow by day too
