# The orders of a Scripted REST API, which `nowstream simulate` also serves.
#
#   nowstream share orders --input page_size=50 --config examples/share/endpoint.yaml
shares:
  - name: orders
    topic: acme.orders
    key_field: id
    set:
      bulk: quantity > 2
    endpoint:
      url: /api/x_acme/v1/orders
      inputs:
        page_size: {default: "100", check: int(value) <= 1000}
      query:
        limit: "{{ inputs.page_size }}"
        offset: "{{ page.offset }}"
      variables:
        offset: {first: "0", next: page.offset + count}
      reply:
        total: $.result.total
      next_page_if: count > 0 && total < reply.total
      items: $.result.orders[*]
