id: refund-${order}
purpose: Refund order ${order}
steps:
  - {action: http, method: POST, url: "${site}/refunds", json: {order: "${order}"}}
check:
  steps:
    - {action: http, method: GET, url: "${site}/orders/${order}"}
  expect:
    all:
      - response: {json: {/refunded: true}}
