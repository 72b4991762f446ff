// A single-page app whose reads and writes are all POSTs to one URL.
const endpoint = new URLSearchParams(location.search).get("endpoint") ?? "/graphql";

async function ask(query, variables) {
  const headers = { "content-type": "application/json" };
  const answer = await fetch(endpoint, { method: "POST", headers, body: JSON.stringify({ query, variables }) });
  return (await answer.json()).data;
}

async function pay(number) {
  await ask("query Funds { balance }");
  await ask("mutation Pay($number: String!) { pay(number: $number) { ...Paid } } fragment Paid on Bill { paid }", {
    number,
  });
  const { bills } = await ask("{ bills { number paid } }");
  document.getElementById("news").textContent = bills.find((bill) => bill.number === number).paid ? "Paid" : "Open";
}

for (const { number } of (await ask("{ bills { number } }")).bills) {
  const button = Object.assign(document.createElement("button"), { textContent: `Pay ${number}` });
  button.onclick = () => pay(number);
  document.getElementById("bills").appendChild(document.createElement("li")).append(button);
}
