id: invoice-${number}
purpose: Enter invoice ${number}
profile: billing
login:
  when: {role: button, name: Log in}
  steps:
    - {action: fill, target: {role: textbox, name: "Username:"}, value: clerk}
    - {action: fill, target: {role: textbox, name: "Password:"}, value: "${secret:BILLING_PASSWORD}"}
    - {action: click, target: {role: button, name: Log in}}
steps:
  - {action: open, url: "${site}/admin/billing/invoice/add/"}
  - {action: fill, target: {role: textbox, name: "Number:"}, value: "${number}"}
  - {action: fill, target: {role: textbox, name: "Customer:"}, value: "${customer}"}
  - {action: fill, target: {role: spinbutton, name: "Amount:"}, value: "${amount}"}
  - {action: click, target: {role: button, name: Save}}
expect:
  all:
    - appears: {role: listitem, name_contains: "“${number}” was added successfully"}
