kafka: {partitions: 3}
shares:
  - {name: export, table: u_item, since_last: true}
