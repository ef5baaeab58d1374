kafka: {partitions: 3, topic_config: {max.message.bytes: 4096}}
streams:
  - {table: u_kind, values: raw, key_prefix: custom, key_custom_prefix: emea}
