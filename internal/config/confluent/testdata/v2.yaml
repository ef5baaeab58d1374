# Imported from a Confluent ServiceNow Source connector, without its secrets.
name: ServiceNow-source-prod
servicenow:
  url: https://acme.service-now.com
  client_id: 6f1c2a9e
  token_url: https://acme.service-now.com/oauth_token.do
  retries: 7
kafka:
  brokers: ['broker.example.com:9092']
  tls:
    enabled: true
  sasl:
    mechanism: PLAIN
schema_registry:
  url: https://schema-registry.invalid
defaults:
  format: avro
  values: raw
  references: id
  actions: [insert, update]
streams:
  - table: incident
    topic: itsm.incidents
    start: "2024-03-01T08:00:00Z"
    fields: [sys_id, sys_updated_on, number, state]
    display_values: [sys_updated_on, number, state]
    page_size: 10000
    poll_interval: 2s
  - table: sys_journal_field
    topic: itsm.journal
    timestamp_field: sys_created_on
  - table: incident
    name: incident-3
    topic: itsm.urgent
    filter: priority=1^ORpriority=2
    timestamp_field: sys_updated_on

# To do: check name, which lost what a topic's name cannot hold; it names the state topics, so settle it before the first run
# To do: set SERVICENOW_CLIENT_SECRET or SERVICENOW_CLIENT_SECRET_FILE; secrets are never copied
# To do: set KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD to a Confluent Cloud API key and its secret
# To do: schema_registry.url is a placeholder; replace it or set SCHEMA_REGISTRY_URL, and give the registry's login
# To do: table1.batch.size is 20000, and page_size was cut to its limit of 10000; the default is gentler on the instance
# To do: table3.pagination.query became the filter "priority=1^ORpriority=2", without its paging and order; check it
# To do: the old connector's offsets are not imported, so rows since start are published again; to avoid that, set start to just before it stopped
# No equivalent: tasks.max: workers with the same name share the streams, and max_connections bounds the load
# No equivalent: behavior.on.error: no error is skipped: a bad row becomes a dead letter, and any other failure stops its stream
# No equivalent: retry.backoff.ms: passing failures are retried with backoff, and Retry-After is obeyed
# No equivalent: table1.exclude.reference.link: links are never published
# No equivalent: oauth2.client.headers: not imported
# Consumers: the schema is servicenow.<table>, made from the dictionary; a registry may refuse it under the old subject, so prefer a new topic
# Consumers: the key is the row's sys_id as plain text, so a row may move to another partition
# Consumers: a reference is its bare sys_id, never an object with a link; other values stay strings until you remove values: raw
# Consumers: messages gain the headers action, collection_timestamp_ms, table_name and nowstream.*
# Consumers: password and encrypted columns are never published
# Consumers: messages are written in transactions; read with isolation.level=read_committed to see no version twice
# Consumers: deletes stay unpublished until you add delete to actions
# Consumers: fields hold stored values and not labels; a field listed in display_values has its label beside it, as dv_<field>
