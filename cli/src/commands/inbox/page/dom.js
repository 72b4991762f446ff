// Text only ever goes into the page as text nodes.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no ${id}`);
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/** @param {string} id */
export const button = (id) => find(id, HTMLButtonElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Runs `work` at a click, once at a time, and says in `alert` why it failed.
 * @param {HTMLElement} control
 * @param {HTMLElement} alert
 * @param {() => Promise<void>} work
 */
export function onPress(control, alert, work) {
  control.addEventListener("click", async () => {
    if (control.ariaBusy === "true") return;
    [control.ariaBusy, alert.textContent] = ["true", ""];
    await work().catch((error) => (alert.textContent = explain(error)));
    control.ariaBusy = null;
  });
}

/** @param {unknown} error */
export function explain(error) {
  if (error instanceof DOMException && error.name === "NotAllowedError") return "No passkey was used. Try again.";
  const text = error instanceof Error ? error.message : String(error);
  return text.replace(/^(the|this|that|an?|you) /, (word) => word[0].toUpperCase() + word.slice(1));
}

/**
 * Shows a statement character for character, a block for each line.
 * @param {HTMLElement} place
 * @param {string} text
 */
export function showStatement(place, text) {
  const lines = document.createDocumentFragment();
  for (const line of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
    const isSmall = /^(sendonce |(Rehearsals?|Ledger|Policy|Nonce): )/.test(line);
    const isHeading = /^(==|\S.*:\n)/.test(line);
    lines.append(make("span", { className: isSmall ? "small" : isHeading ? "heading" : "" }, line));
  }
  place.replaceChildren(lines);
}

/** @param {number} number */
export const effects = (number) => `${number.toLocaleString("en")} effect${number === 1 ? "" : "s"}`;

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

let fading = 0;

/** @param {string} text */
export function toast(text) {
  part("toast").textContent = text;
  window.clearTimeout(fading);
  fading = window.setTimeout(() => (part("toast").textContent = ""), 5000);
}
