id: order-8812
purpose: Confirm order 8812
steps:
  - {action: open, url: "${site}/order.html"}
  - {action: click, target: {role: button, name: Confirm}}
shows:
  Payee: {role: status, name: Payee}
  Total: {url: "${site}/orders/8812", pointer: /total}
expect:
  all:
    - response: {status: 200}
