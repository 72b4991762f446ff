// The way in, by invitation or sign-in, and the keyboard.

import { call, dropSession, isSignedIn, keepSession, leave } from "./api.js";
import { button, explain, onPress, part } from "./dom.js";
import * as list from "./list.js";
import { create, sign } from "./passkey.js";
import "./policy.js";
import * as review from "./review.js";

function enter() {
  [part("door").hidden, part("inbox").hidden] = [true, false];
  list.start({ open: review.open, changed: review.compare });
}

/** @param {string} fragment */
async function accept(fragment) {
  const [invitation, secret] = fragment.split(".");
  dropSession();
  const { name, ledger } = await call("invitation", invitation);
  part("door-title").textContent = `Welcome, ${name}`;
  part("door-text").textContent = "Create the passkey that you will sign in and approve with. This link works once.";
  [button("sign-in").hidden, button("enrol").hidden] = [true, false];
  onPress(button("enrol"), part("door-error"), async () => {
    keepSession(await call("enrol", await create({ invitation, secret, name, ledger })));
    history.replaceState(null, "", "/");
    enter();
  });
}

onPress(button("sign-in"), part("door-error"), async () => {
  const challenge = await call("challenge", null);
  keepSession(await call("sign-in", { challenge, assertion: await sign("sendonce-sign-in", challenge) }));
  history.replaceState(null, "", "/");
  enter();
});

button("sign-out").addEventListener("click", () => call("sign-out", null).finally(leave));

/** @type {Record<string, () => void>} */
const KEYS = {
  ArrowDown: () => list.move(1),
  ArrowUp: () => list.move(-1),
  j: () => list.move(1),
  k: () => list.move(-1),
  x: list.toggleFocused,
  "/": () => part("search").focus(),
  a: () => review.press("approve"),
  d: () => review.press("deny"),
  Escape: () => review.press("back"),
};

document.addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const isTyping = target.matches("select, #search") && !(target.id === "search" && event.key === "ArrowDown");
  const isScrolling = event.key.startsWith("Arrow") && part("review").contains(target);
  const isElsewhere = part("inbox").hidden || document.querySelector("dialog[open]");
  if (isTyping || isScrolling || isElsewhere || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});

addEventListener("hashchange", () => location.hash && location.reload());

const fragment = new URLSearchParams(location.hash.slice(1)).get("invite");
if (fragment === null && isSignedIn()) {
  enter();
} else {
  if (fragment !== null) await accept(fragment).catch((error) => (part("door-error").textContent = explain(error)));
  part("door").hidden = false;
  button(button("enrol").hidden ? "sign-in" : "enrol").focus();
}
