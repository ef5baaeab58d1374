kafka: {partitions: 3}
streams:
  - {table: u_item, page_size: 2, key_field: code, changed_only: true}
