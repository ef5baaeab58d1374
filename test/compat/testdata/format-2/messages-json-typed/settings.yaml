kafka: {partitions: 3, topic_config: {max.message.bytes: 4096}}
streams:
  - {table: u_kind, headers: [state, item, name], display_values: [state], key_prefix: instance}
