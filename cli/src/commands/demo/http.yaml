id: invoice-${invoice}
purpose: Pay invoice ${invoice}
steps:
  - {action: http, method: POST, url: "${shop}/payments", form: {payee: acme, amount: "${amount}"}}
