kafka: {partitions: 3}
streams:
  - {table: u_item, page_size: 2, changed_only: true, skip_if: amount == 4}
