id: bill-${bill}
purpose: Pay bill ${bill}
steps:
  - {action: open, url: "${site}/bills.html"}
  - {action: click, target: {role: button, name: "Pay ${bill}"}}
expect:
  all:
    - response: {json: {/data/pay/paid: true}}
    - appears: {role: status, name: Paid}
