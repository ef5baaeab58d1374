# Imported from a Confluent ServiceNow Source connector, without its secrets.
name: incidents
servicenow:
  url: https://acme.service-now.com
  username: kafka
  retries: 3
defaults:
  format: connect_json
  values: raw
  actions: [insert, update]
  exclude_fields: [description, close_notes]
  rename:
    caller_id: caller
  mask:
    caller_id: blank
streams:
  - table: incident
    topic: itsm.incidents
    start: "2020-02-01T00:00:00Z"
    page_size: 500
    poll_interval: 20s

# To do: set SERVICENOW_PASSWORD or SERVICENOW_PASSWORD_FILE; secrets are never copied
# To do: set HTTPS_PROXY to the value of proxy.url
# To do: export the key and trust stores of servicenow.ssl.* as PEM, and set ca_file, cert_file and key_file under servicenow.tls
# To do: set KAFKA_BROKERS and the cluster's login, which the connector had from its worker
# To do: the old connector's offsets are not imported, so rows since start are published again; to avoid that, set start to just before it stopped
# No equivalent: tasks.max: workers with the same name share the streams, and max_connections bounds the load
# No equivalent: read.timeout.ms: servicenow.timeout covers a whole request
# No equivalent: confluent.license, confluent.topic.bootstrap.servers, confluent.topic.sasl.jaas.config: no licence is needed
# Consumers: the key is the row's sys_id as plain text, so a row may move to another partition
# Consumers: a reference is its bare sys_id, never an object with a link; other values stay strings until you remove values: raw
# Consumers: messages gain the headers action, collection_timestamp_ms, table_name and nowstream.*
# Consumers: password and encrypted columns are never published
# Consumers: messages are written in transactions; read with isolation.level=read_committed to see no version twice
# Consumers: deletes stay unpublished until you add delete to actions
# Consumers: masked fields are blank, whatever the transform put in their place
