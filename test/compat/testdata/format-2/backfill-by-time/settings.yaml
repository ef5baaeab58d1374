servicenow: {max_connections: 1}
kafka: {partitions: 3}
streams:
  - {table: u_item, page_size: 2, start: 1999-12-01}
