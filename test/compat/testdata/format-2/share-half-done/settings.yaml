kafka: {partitions: 3}
shares:
  - {name: export, table: u_item, page_size: 1, jobs: 2}
