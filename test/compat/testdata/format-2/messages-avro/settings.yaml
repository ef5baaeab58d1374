kafka: {partitions: 3, topic_config: {max.message.bytes: 4096}}
streams:
  - {table: u_kind, format: avro, headers: [state]}
