id: transfer-31
purpose: Pay the rent
vary: auto
steps:
  - {action: open, url: "${site}/transfer/payee"}
  - {action: fill, target: {role: textbox, name: Payee}, value: Acme Homes}
  - {action: click, target: {role: button, name: Next}}
  - {action: fill, target: {role: textbox, name: Amount}, value: 950.00}
  - {action: click, target: {role: button, name: Next}}
  - {action: fill, target: {role: textbox, name: Reference}, value: January}
  - {action: click, target: {role: button, name: Send}}
expect:
  all:
    - appears: {role: status, name_contains: Paid}
