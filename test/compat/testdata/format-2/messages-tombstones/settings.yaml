kafka: {partitions: 3, topic_config: {max.message.bytes: 4096}}
streams:
  - {table: u_kind, fields: [name], delete_format: tombstone}
