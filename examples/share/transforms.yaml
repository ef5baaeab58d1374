# The staff, for a team that may count people and may not contact them.
#
#   NOWSTREAM_MASK_KEY=some-long-random-text nowstream share staff --config examples/share/transforms.yaml
shares:
  - name: staff
    table: sys_user
    topic: people.staff
    fields: [email, phone, title]
    key_field: email
    skip_if: title == "Manager"
    set:
      technical: title == "Engineer"
    rename:
      title: role
    mask:
      email: hash
      phone: blank
