# High-priority incidents with their work notes, their files and the table's definition.
#
#   nowstream share urgent --config examples/share/incidents.yaml
#
# `nowstream run` with this file exports what has changed, each night.
shares:
  - name: urgent
    table: incident
    filter: priorityIN1,2
    topic: incidents.urgent
    with: [journal, attachments, schema]
    since_last: true
    confirm: true
    schedule: "30 2 * * *"
