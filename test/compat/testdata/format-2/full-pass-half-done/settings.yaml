kafka: {partitions: 3}
streams:
  - {table: u_item, page_size: 2, reconcile_interval: 10s}
