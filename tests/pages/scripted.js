// Ways in which pages write. The query picks one: `scripted.html?retry`.
const { payee, fresh, partner } = document.body.dataset;
const byId = (id) => document.getElementById(id);
const payment = (more) => JSON.stringify({ payee, amount: byId("amount").value, ...more });
const show = (markup) => (byId("out").innerHTML = markup);
const paid = () => show('<p role="status">Paid</p>');
const onPay = (handler) => byId("pay").addEventListener("click", handler);

async function post(url = "/payments", { body = payment(), headers } = {}) {
  const answer = await fetch(url, { method: "POST", body, headers: { "Content-Type": "application/json", ...headers } });
  if (!answer.ok) throw new Error(`status ${answer.status}`);
}

const pay = (options) => post("/payments", options).then(paid);

async function openSocket() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/live`);
  await new Promise((resolve) => socket.addEventListener("open", resolve));
  return socket;
}

const behaviours = {
  fetch: () => onPay(() => pay()),
  nothing: () => onPay(paid),
  optimist: () => onPay(() => post().catch(() => {}).then(paid)),
  late: () => onPay(() => setTimeout(pay, 100)),

  // The same write, more than once.
  retry: () => onPay(() => pay().catch(() => pay()).catch(() => pay())),
  twice: () => onPay(() => [pay(), pay()]),
  reload() {
    if (sessionStorage.body) post("/payments", { body: sessionStorage.body }).catch(() => {}).then(paid);
    onPay(async () => {
      sessionStorage.body = payment();
      await post().catch(() => {});
      location.reload();
    });
  },
  outbox() {
    if (localStorage.unsent) post("/queued", { body: localStorage.unsent });
    onPay(() => pay().catch(() => (localStorage.unsent = payment())));
  },

  // The write, by other means.
  quoteFirst: () => onPay(() => fetch("/quote").then(() => pay())),
  crossOrigin: () => onPay(() => post(`${partner}/payments`).then(paid)),
  xhr: () =>
    onPay(() => {
      const request = new XMLHttpRequest();
      request.open("POST", "/payments");
      request.onload = () => request.status === 200 && paid();
      request.send(payment());
    }),
  beacon: () => onPay(() => navigator.sendBeacon("/payments", payment())),
  worker() {
    const worker = new Worker("/worker.js");
    worker.onmessage = paid;
    onPay(() => worker.postMessage(payment()));
  },
  serviceWorker() {
    navigator.serviceWorker.register("/worker.js");
    navigator.serviceWorker.onmessage = paid;
    onPay(async () => (await navigator.serviceWorker.ready).active.postMessage(payment()));
  },
  override: () => onPay(() => fetch("/payments", { headers: { "X-HTTP-Method-Override": "DELETE" } }).then(paid)),

  // Other writes beside the payment.
  pair: () => onPay(() => [post("/audit").catch(() => {}), pay()]),
  tracked: () => onPay(() => [navigator.sendBeacon(`${partner}/track`, "click"), pay()]),
  noisy() {
    post("/on-load").catch(() => {});
    addEventListener("pagehide", () => navigator.sendBeacon("/on-close", "bye"));
    onPay(() => pay());
  },
  followUp: () =>
    onPay(async () => {
      await post();
      await post("/payments/7/notify").catch(() => {});
      await post("/payments/7/notify").catch(() => {});
      await post("/unlisted").catch(() => {});
      paid();
    }),
  carelessFollowUp: () => onPay(() => post().catch(() => post("/payments/7/notify"))),
  socket() {
    const opened = openSocket();
    onPay(async () => {
      const socket = await opened;
      socket.send("transfer 120.00");
      await new Promise((resolve) => {
        socket.onmessage = socket.onclose = resolve;
        setTimeout(resolve, 100);
      });
      pay();
    });
  },
  poll() {
    setInterval(() => fetch("/news"), 50);
    onPay(() => pay());
  },
  stream() {
    new EventSource("/events");
    onPay(() => pay());
  },

  // Parts that differ on every load.
  freshField: () => onPay(() => pay({ body: payment({ request_id: fresh }) })),
  freshHeader: () => onPay(() => pay({ headers: { "X-Account": fresh } })),
  freshTokens: () =>
    onPay(() => {
      document.cookie = `session=${fresh}`;
      const traceparent = `00-${fresh}${fresh}-${fresh}-01`;
      pay({ headers: { "X-CSRF-Token": fresh, Authorization: `Bearer ${fresh}`, traceparent } });
    }),

  confirm: () => onPay(() => confirm("Pay now?") && pay()),
  alert: () =>
    onPay(async () => {
      alert("Paying");
      await post();
      alert("Done");
      paid();
    }),
  settle: () =>
    onPay(async () => {
      await post();
      byId("due").remove();
      byId("settled").checked = true;
      byId("amount").value = "0.00";
      history.pushState(null, "", "/receipts/7");
    }),
  stale() {
    paid();
    onPay(() => post());
  },
};

behaviours[location.search.slice(1)]();
