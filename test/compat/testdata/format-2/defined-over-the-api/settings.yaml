kafka: {partitions: 3}
streams: [u_kind]
