// Things that come between a user and the payment form. The query picks one: `obstacles.html?offScreen`.
const form = document.querySelector("form");
const button = form.querySelector("button");
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const soonAfterTyping = (action) => form.addEventListener("input", () => setTimeout(action, 400), { once: true });

/** Covers the page once the amount is typed. A click that lands on the cover is a write, which tests can see. */
function cover() {
  const sheet = make("div", { className: "cover", role: "dialog", ariaLabel: "Cookie notice" });
  sheet.onclick = () => fetch("/wrong-element", { method: "POST" });
  form.addEventListener("input", () => document.body.append(sheet));
  return sheet;
}

function shadowed(node) {
  const holder = make("div");
  holder.attachShadow({ mode: "open" }).append(node);
  return holder;
}

const obstacles = {
  offScreen: () => button.before(make("div", { style: "height: 5000px" })),
  passingCover() {
    const sheet = cover();
    soonAfterTyping(() => sheet.remove());
  },
  lastingCover: cover,
  disabledAtFirst() {
    button.disabled = true;
    soonAfterTyping(() => (button.disabled = false));
  },
  shadowRoot: () => document.body.append(shadowed(shadowed(form))),
  frame: () => form.replaceWith(make("iframe", { src: "/form.html" })),
  crossSiteFrame: () => form.replaceWith(make("iframe", { src: `${document.body.dataset.partner}/form.html` })),
  popup: () => (form.target = "_blank"),
  hiddenTwin: () => button.before(make("button", { textContent: "Pay", hidden: true, formAction: "/wrong-element" })),
  twin: () => button.after(make("button", { textContent: "Pay" })),
  opener: () => form.replaceWith(make("button", { textContent: "Checkout", onclick: () => open("/form.html") })),
  largePage() {
    for (let row = 0; row < 5000; row++) form.before(make("button", { textContent: `Invoice ${row}` }));
  },
  loneSurrogate: () => form.before(make("button", { textContent: "Pay \ud800" })),
};

obstacles[location.search.slice(1)]();
