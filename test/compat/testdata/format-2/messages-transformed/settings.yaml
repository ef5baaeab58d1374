kafka: {partitions: 3, topic_config: {max.message.bytes: 4096}}
streams:
  - {table: u_kind, fields: [name, amount, item], rename: {name: title}, set: {is_new: state == 1}, mask: {item: hash, amount: blank}, mask_key: a-key-that-is-only-for-these-tests}
