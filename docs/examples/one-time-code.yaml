id: pay-${invoice}
purpose: Pay invoice ${invoice}
profile: bank
login:
  when: {role: button, name: Sign in}
  steps:
    - {action: fill, target: {role: textbox, name: Password}, value: "${secret:BANK_PASSWORD}"}
    - {action: click, target: {role: button, name: Sign in}}
    - {action: fill, target: {role: textbox, name: Code}, value: "${totp:BANK_SEED}"}
    - {action: click, target: {role: button, name: Verify}}
steps:
  - {action: open, url: "${site}/form.html"}
  - {action: fill, target: {role: textbox, name: Amount}, value: 120.00}
  - {action: click, target: {role: button, name: Pay}}
expect:
  all:
    - appears: {role: status, name_contains: Paid}
