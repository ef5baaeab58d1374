kafka: {partitions: 3}
shares:
  - {name: export, key_field: id, endpoint: {url: /api/x_test/orders, items: "$[*]", paging: {preset: offset, size: 2}, inputs: {region: {default: emea}}, query: {region: "{{ inputs.region }}"}}}
