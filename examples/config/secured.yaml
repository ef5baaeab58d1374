# yaml-language-server: $schema=../../nowstream.schema.json
#
# OAuth to the instance; TLS, SCRAM and topics made beforehand on the cluster. Secrets are mounted
# files, which are read again when they are rotated.
#
#   nowstream check --config examples/config/secured.yaml
#   nowstream run --config examples/config/secured.yaml

name: nowstream-prod # the state topics are nowstream-prod.offsets and nowstream-prod.ledger
listen: :8083
admin_token_file: /run/secrets/admin-token # needed for changes over the API, since listen is not loopback

servicenow:
  url: https://acme.service-now.com
  client_id: 6f1c2a9e4b7d4c0f8a3e5d2b1c9f7e60
  client_secret_file: /run/secrets/servicenow-client-secret

kafka:
  brokers: [kafka-1.example.com:9093, kafka-2.example.com:9093]
  tls:
    ca_file: /run/secrets/ca.pem
  sasl:
    mechanism: SCRAM-SHA-512
    username: nowstream
    password_file: /run/secrets/kafka-password
  create_topics: false

schema_registry:
  url: https://registry.example.com
  username: nowstream
  password_file: /run/secrets/registry-password
  tls:
    ca_file: /run/secrets/ca.pem

defaults:
  format: avro

streams:
  - incident
  - table: sys_user
    mask:
      email: hash # still joins, and no longer names anyone
    mask_key_file: /run/secrets/mask-key
