id: invoice-${invoice}
purpose: Pay invoice ${invoice}
steps:
  - {action: open, url: "${shop}/"}
  - {action: fill, target: {role: textbox, name: Amount}, value: "${amount}"}
  - {action: click, target: {role: button, name: Pay}}
expect:
  all:
    - response: {status: 200}
    - appears: {role: status, name_contains: Paid}
