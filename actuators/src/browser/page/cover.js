// Blacks out secrets for a screenshot. The host says which texts hold one, so that no secret enters another
// origin's process.
"use strict";

/** The element that shows each text last given to the host. @type {Element[]} */
let showing = [];
/** Animations restyle an element without touching the document, whatever its content security policy.
 * @type {Map<Element, Animation>} */
const covers = new Map();

/** @returns {string[]} Each piece of text that the document could be showing, in order. */
function shownTexts() {
  /** @type {string[][]} */
  const [flowing, apart] = [[], []];
  /** @type {Element[]} */
  const others = [];
  showing = [];
  const visit = (/** @type {Element} */ element) => {
    if (element.localName === "script" || element.localName === "style") return;
    const field = element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement;
    const chosen = element instanceof HTMLSelectElement ? valueOf(element) : null;
    const attributes = element.getAttributeNames().filter((name) => /^(alt|placeholder|label|data-.*)$/.test(name));
    const generated = (/** @type {string} */ part) => getComputedStyle(element, part).content;
    const own = [
      field && !isOpaque(element) ? element.value : chosen,
      ...attributes.flatMap((name) => (name.startsWith("data-") ? [] : element.getAttribute(name))),
      ...(attributes.length ? [generated("::before"), generated("::after")] : []),
    ].filter(Boolean);
    if (own.length) {
      apart.push(`\n${own.join("\n")}`);
      others.push(element);
    }
    eachChild(element, (child) => {
      if (child instanceof Element) visit(child);
      else if (child instanceof Text) {
        flowing.push(child.data);
        showing.push(element);
      }
    });
  };
  if (document.documentElement) visit(document.documentElement);
  showing = showing.concat(others);
  return flowing.concat(apart);
}

/** @param {number[]} indices Into the last `shownTexts`. @returns {boolean} Whether anything was still uncovered. */
function cover(indices) {
  const secret = indices.map((index) => showing[index]);
  eachElement(document.documentElement, (element) => secretFields.has(element) && secret.push(element));
  const black = { color: "transparent", backgroundColor: "black", textShadow: "none", filter: "brightness(0)" };
  const before = covers.size;
  for (const element of secret) {
    if (!covers.has(element)) covers.set(element, element.animate([black, black], { fill: "forwards" }));
  }
  return covers.size > before;
}

function uncover() {
  covers.forEach((animation) => animation.cancel());
  covers.clear();
  showing = [];
}
