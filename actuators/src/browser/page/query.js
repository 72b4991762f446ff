// Offers the host the elements that could match a target. The host decides, after it has redacted secrets.
"use strict";

/**
 * @typedef {object} Query
 * @property {string | null} role
 * @property {string | null} name
 * @property {string | null} part
 * @property {boolean} valued Only elements that have a value.
 * @property {string | null} css
 * @property {number[] | null} only The elements to consider, instead of all.
 * @property {number[] | null} scopes The elements to look inside, instead of the document.
 * @property {"exposed" | "uploads" | "concealed"} reach
 */
/** @typedef {{node: Description, ancestors: number[], labels: number[]}} Offer */

/** What the commonest tags can be with no `role` attribute, which spares asking about each cell of a large table. */
const USUAL_ROLES = new Map(
  Object.entries({
    a: ["link"],
    button: ["button", "combobox"],
    div: [],
    li: ["listitem"],
    p: ["paragraph"],
    span: [],
    td: ["cell", "gridcell", "rowheader", "columnheader"],
    tr: ["row"],
  }).map(([tag, roles]) => [tag, new Set([...roles, "generic", "group", "none"])]),
);

/** Drops all that folding white space or transforming case could change. @param {string} text @returns {string} */
function squeeze(text) {
  return text
    .toWellFormed()
    .replace(/[\s\u0085]+/g, "")
    .toUpperCase();
}

/** @param {Element} element @param {string} role @returns {boolean} */
function cannotHaveRole(element, role) {
  const unusual = USUAL_ROLES.get(element.localName)?.has(role) === false;
  return unusual && !element.hasAttribute("role") && !(role === "textbox" && isEditingHost(element));
}

/**
 * A common tag that holds one text, and is named by nothing else, has all that text in its name.
 * @param {Element} element @param {string} name Squeezed.
 */
function cannotHaveName(element, name) {
  const text = element.firstChild;
  if (!(text instanceof Text) || text.nextSibling || !USUAL_ROLES.has(element.localName)) return false;
  if (/[^\0-~]/.test(name) || name.includes(squeeze(text.data)) || element.shadowRoot) return false;
  if (element.hasAttributes() && element.matches("[aria-label], [aria-labelledby], [title], button[id]")) return false;
  return element.localName !== "button" || !element.closest("label");
}

/** @param {Query} query @returns {{offers: Offer[], attributes: string[]}} */
function offer(query) {
  const { role, css, reach } = query;
  const [name, part] = [query.name, query.part].map((text) => (text === null ? null : squeeze(text)));
  const attributes = css === null ? [] : attributesReadBy(css);
  const modal = modalDialog();
  /** @type {Map<Element, Offer>} */
  const offers = new Map();
  const consider = (/** @type {Element} */ element) => {
    if (css !== null && !element.matches(css)) return;
    if (role !== null && cannotHaveRole(element, role)) return;
    if (name !== null && cannotHaveName(element, name)) return;
    if (role !== null && roleOf(element) !== role) return;
    if (query.valued && valueOf(element) === undefined) return;
    const text = (reach === "concealed" && !accessibleName(element) && labelText(element)) || nameOf(element);
    if ((name !== null && squeeze(text) !== name) || (part !== null && !squeeze(text).includes(part))) return;
    if (!(reach === "uploads" && isInput(element, "file"))) {
      if (!isVisible(element) || (css === null && reach !== "concealed" && isConcealed(element, modal))) return;
    }
    const ancestors = lineage(parentOf(element)).map(numberOf);
    offers.set(element, { node: describe(element, text), ancestors, labels: labelsOf(element).map(numberOf) });
  };
  if (query.only) query.only.map(elementAt).forEach(consider);
  else for (const root of query.scopes?.map(elementAt) ?? [document.documentElement]) eachElement(root, consider);
  return { offers: [...offers.values()], attributes };
}

/**
 * Every attribute value that the selector could compare, for the host to check for secrets.
 * @param {string} css @returns {string[]}
 */
function attributesReadBy(css) {
  try {
    document.createDocumentFragment().querySelector(css);
  } catch {
    throw new Refusal("bad_target", "has a `css` that is no CSS selector");
  }
  if (!css.includes("=")) return [];
  // An escape or a comment can spell any name.
  const anyName = css.includes("\\") || css.includes("/*");
  const names = new Set([...css.toLowerCase().matchAll(/([^\s[|~^$*=]+)\s*[|~^$*]?=/g)].map((match) => match[1]));
  /** @type {Set<string>} */
  const values = new Set();
  const collect = (/** @type {Document | ShadowRoot} */ root) => {
    for (const element of root.querySelectorAll("*")) {
      if (element.shadowRoot) collect(element.shadowRoot);
      for (const name of element.getAttributeNames()) {
        const read = anyName || names.has(name.toLowerCase().replace(/.*:/, ""));
        if (read) values.add(element.getAttribute(name) ?? "");
      }
    }
  };
  collect(document);
  return [...values];
}

/** A frame's element and its ancestors, or null if the frame does not show. @param {number} number */
function framePlace(number) {
  const frame = elementAt(number);
  return isVisible(frame) && !isConcealed(frame, modalDialog()) ? lineage(frame).map(numberOf) : null;
}

/** @returns {Description | null} */
function focusedNode() {
  const element = focusedElement();
  const real = element && element !== document.body && element.localName !== "iframe";
  return real && document.hasFocus() ? describe(element) : null;
}

/** The element, going by the text that shows rather than by its name. @param {number} number @returns {Description} */
function asShown(number) {
  const element = elementAt(number);
  return describe(element, isInput(element, ...BUTTON_TYPES) ? element.value : textOf(element));
}
