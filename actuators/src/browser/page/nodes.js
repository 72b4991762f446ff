// Describes elements. The scripts of this folder share one isolated world in each frame, which the page cannot reach.
// Roles and names are Chromium's own, read through `computedRole` and `computedName`.
"use strict";

/**
 * @typedef {object} Description
 * @property {number} number
 * @property {string} role
 * @property {string} name
 * @property {string} [written]
 * @property {string[]} [around]
 * @property {string} [value]
 * @property {string[]} states
 */
/** @typedef {Element & {computedRole: string | null, computedName: string | null}} Accessible */

/** A reason not to act, which the host turns into an error. */
class Refusal {
  /** @param {string} code @param {string} reason @param {Description[]} [culprits] */
  constructor(code, reason, culprits = []) {
    Object.assign(this, { code, reason, culprits });
  }
}

/** @type {WeakMap<Node, number>} */
const numbers = new WeakMap();
/** @type {WeakRef<Node>[]} */
const numbered = [];
/** Fields that were given a secret. @type {WeakSet<Element>} */
const secretFields = new WeakSet();
/** Texts worked out during the current call. @type {Map<Element, string>} */
const texts = new Map();

/** Roles for the elements to which Chromium gives no ARIA role. @type {Record<string, string>} */
const IMPLIED_ROLES = { input: "textbox", summary: "button", iframe: "iframe", table: "table", tr: "row", td: "cell" };
/** The longest secret that is still recognised when a page spreads it over several elements. */
const AROUND = 128;
const TEXTLESS = new Set(["textarea", "select", "iframe", "script", "style", "noscript"]);
const BUTTON_TYPES = new Set(["button", "submit", "reset", "image"]);

/**
 * The host's one way in.
 * @param {string} name @param {unknown[]} parameters @returns {Promise<string>}
 */
async function answer(name, parameters) {
  try {
    if (!("computedRole" in Element.prototype)) throw new Refusal("chromium_unsupported", "has no computed role");
    return JSON.stringify({ Ok: (await Reflect.get(globalThis, name)(...parameters)) ?? null });
  } catch (refusal) {
    if (refusal instanceof Refusal) return JSON.stringify({ Err: refusal });
    throw refusal;
  } finally {
    texts.clear();
  }
}

/** @param {Node} node @returns {number} */
function numberOf(node) {
  if (!numbers.has(node)) numbers.set(node, numbered.push(new WeakRef(node)));
  return numbers.get(node) ?? 0;
}

/** A run of text stands for its element. @param {number} number @returns {Element} */
function elementAt(number) {
  const node = numbered[number - 1]?.deref();
  const element = node instanceof Text ? parentOf(node) : node;
  if (element instanceof Element && element.isConnected) return element;
  throw new Refusal("target_stale", "is no longer on the page");
}

/** The parent as rendered, through slots and shadow roots. @param {Element | Text} node @returns {Element | null} */
function parentOf(node) {
  return node.assignedSlot ?? (node.parentNode instanceof ShadowRoot ? node.parentNode.host : node.parentElement);
}

/** The element and its ancestors, nearest first. @param {Element | null} element @returns {Element[]} */
function lineage(element) {
  const line = [];
  for (let at = element; at; at = parentOf(at)) line.push(at);
  return line;
}

/** Visits the children as rendered. @param {Element} element @param {(child: Node) => void} visit */
function eachChild(element, visit) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : null;
  if (assigned?.length) assigned.forEach((child) => visit(child));
  else for (let child = (element.shadowRoot ?? element).firstChild; child; child = child.nextSibling) visit(child);
}

/** @param {Element | null} root @param {(element: Element) => void} visit */
function eachElement(root, visit) {
  if (!root) return;
  visit(root);
  if (root.localName === "slot")
    return eachChild(root, (child) => child instanceof Element && eachElement(child, visit));
  for (let child = (root.shadowRoot ?? root).firstElementChild; child; child = child.nextElementSibling) {
    eachElement(child, visit);
  }
}

/** @returns {Element | null} */
function focusedElement() {
  let element = document.activeElement;
  while (element?.shadowRoot?.activeElement) element = element.shadowRoot.activeElement;
  return element;
}

/** @param {Element} element @param {...string} types @returns {element is HTMLInputElement} */
function isInput(element, ...types) {
  return element instanceof HTMLInputElement && types.includes(element.type);
}

/** @param {Element} element @returns {boolean} */
function isRendered(element) {
  if (element.checkVisibility({ visibilityProperty: true })) return true;
  const boxless = element instanceof HTMLOptionElement || element instanceof HTMLOptGroupElement;
  const { display, visibility } = getComputedStyle(element);
  const parent = parentOf(element);
  return (
    (boxless ? display !== "none" : display === "contents") &&
    visibility === "visible" &&
    !!parent &&
    isRendered(parent)
  );
}

/** An empty live region takes no room, and is not there until it says something. @param {Element} element */
function isVisible(element) {
  if (!isRendered(element)) return false;
  const { width, height } = element.getBoundingClientRect();
  if (width * height > 0 || element instanceof HTMLInputElement) return true;
  return textOf(element).trim() !== "" || [...element.querySelectorAll("*")].some((inner) => inner.clientHeight > 0);
}

/** The dialog that makes the rest of the document inert. @returns {Element | undefined} */
function modalDialog() {
  const isModal = (/** @type {Element} */ element) => element.matches("dialog:modal");
  return lineage(focusedElement()).find(isModal) ?? [...document.getElementsByTagName("dialog")].findLast(isModal);
}

/** @param {Element} element @returns {boolean} */
function hidesItsContent(element) {
  return element.getAttribute("aria-hidden") === "true" || element.hasAttribute("inert");
}

/** Whether assistive technology is kept from it. @param {Element} element @param {Element | undefined} modal */
function isConcealed(element, modal) {
  const line = lineage(element);
  const end = modal ? line.indexOf(modal) + 1 : line.length;
  return end === 0 || line.slice(0, end).some(hidesItsContent);
}

/** @param {Element} element @returns {boolean} */
function isEditingHost(element) {
  return element instanceof HTMLElement && element.hasAttribute("contenteditable") && element.isContentEditable;
}

/** @param {Element} element @returns {string} */
function roleOf(element) {
  const role = /** @type {Accessible} */ (element).computedRole;
  if (role && role !== "generic") return role === "image" ? "img" : role;
  if (isEditingHost(element)) return "textbox";
  if (isInput(element, "file")) return "button";
  return (!role && Object.hasOwn(IMPLIED_ROLES, element.localName) && IMPLIED_ROLES[element.localName]) || "generic";
}

/** @param {Element} element @returns {Element[]} */
function labelsOf(element) {
  const labels = "labels" in element && element.labels instanceof NodeList ? element.labels : [];
  return [...(element.ariaLabelledByElements ?? []), .../** @type {Iterable<Element>} */ (labels)];
}

/** The name that the markup gives, for an element that Chromium leaves out. @param {Element} element */
function labelText(element) {
  const labels = labelsOf(element).map((label) => textOf(label).trim() || label.textContent);
  return element.getAttribute("aria-label") || labels.join(" ") || element.getAttribute("title") || "";
}

/** @param {Element} element @returns {string} */
function accessibleName(element) {
  // Chromium leaves a hidden file input nameless, and adds the chosen file to the name of a visible one.
  return isInput(element, "file") ? labelText(element) : (/** @type {Accessible} */ (element).computedName ?? "");
}

/** @param {Element} element @returns {string} */
function nameOf(element) {
  const name = accessibleName(element);
  return name.trim() ? name : textOf(element);
}

/** The text that shows, with white space around each block. @param {Element} element @returns {string} */
function textOf(element) {
  const known = texts.get(element);
  if (known !== undefined) return known;
  let text = "";
  if (!TEXTLESS.has(element.localName)) {
    const shown = element instanceof HTMLOptionElement || isRendered(element);
    const closed = element instanceof HTMLDetailsElement && !element.open;
    eachChild(element, (child) => {
      if (child instanceof Text && shown && !closed) text += child.data;
      if (!(child instanceof Element)) return;
      const { display } = getComputedStyle(child);
      if (display !== "none") text += isInline(child, display) ? textOf(child) : ` ${textOf(child)} `;
    });
  }
  texts.set(element, text);
  return text;
}

/** @param {Element} element @param {string} display @returns {boolean} */
function isInline(element, display) {
  return (display.startsWith("inline") || display === "contents") && element.localName !== "br";
}

/** @param {Element} element @returns {boolean} */
function isOpaque(element) {
  return secretFields.has(element) || isInput(element, "password");
}

/** @param {Element} element @returns {string | undefined} */
function valueOf(element) {
  if (isOpaque(element)) return undefined;
  if (element instanceof HTMLInputElement) {
    if (element.type === "file") return [...(element.files ?? [])].map((file) => file.name).join(", ");
    if (["checkbox", "radio"].includes(element.type)) return element.getAttribute("value") ?? undefined;
    return BUTTON_TYPES.has(element.type) ? undefined : element.value;
  }
  if (element instanceof HTMLTextAreaElement) return element.value;
  if (element instanceof HTMLSelectElement)
    return [...element.selectedOptions].map((option) => option.label).join(", ");
  if (element instanceof HTMLProgressElement || element instanceof HTMLMeterElement) return String(element.value);
  if (isEditingHost(element)) return textOf(element).trim();
  return element.getAttribute("aria-valuetext") ?? element.getAttribute("aria-valuenow") ?? undefined;
}

/** @param {Element} element @returns {boolean} */
function isDisabled(element) {
  return element.matches(":disabled") || !!element.closest("button:disabled, [aria-disabled=true]");
}

/** @param {Element} element @returns {string[]} */
function statesOf(element) {
  const aria = (/** @type {string} */ name) => element.getAttribute(`aria-${name}`);
  const native = isInput(element, "checkbox", "radio");
  const details = element.localName === "summary" ? element.parentElement : null;
  const expanded = details instanceof HTMLDetailsElement ? String(details.open) : aria("expanded");
  const states = {
    checked: native ? element.checked : aria("checked") === "true",
    mixed: native ? element.indeterminate : aria("checked") === "mixed",
    pressed: aria("pressed") === "true",
    selected: element instanceof HTMLOptionElement ? element.selected : aria("selected") === "true",
    expanded: expanded === "true",
    collapsed: expanded === "false",
    disabled: isDisabled(element),
    readonly: element.hasAttribute("readonly") || aria("readonly") === "true",
    required: element.hasAttribute("required") || aria("required") === "true",
    invalid: aria("invalid") === "true" || element.matches(":user-invalid"),
    focused: element.matches(":focus"),
    opaque: isOpaque(element),
    hidden: isInput(element, "file") && !isRendered(element),
  };
  return Object.keys(states).filter((state) => Reflect.get(states, state));
}

/**
 * Nothing is cut short here: half a secret would get past the host's redaction.
 * @param {Element} element @param {string} [name] @param {string} [role] @returns {Description}
 */
function describe(element, name = nameOf(element), role = roleOf(element)) {
  const more = name ? { written: asWritten(element, name), around: textAround(element) } : {};
  return { number: numberOf(element), role, name, ...more, value: valueOf(element), states: statesOf(element) };
}

/** @param {string} text @returns {string} */
function fold(text) {
  return text.trim().replace(/\s+/g, " ");
}

/** Undoes `text-transform`, which Chromium applies to names. @param {Element} element @param {string} name */
function asWritten(element, name) {
  const shown = fold(name);
  if (!shown || shown === element.textContent) return undefined;
  const own = isInput(element, ...BUTTON_TYPES) ? element.value : textOf(element);
  for (const text of [own, ...labelsOf(element).map(textOf)].map(fold)) {
    const at = shown.includes(text) ? -1 : shown.toUpperCase().indexOf(text.toUpperCase());
    if (at >= 0) return shown.slice(0, at) + text + shown.slice(at + text.toUpperCase().length);
  }
  return undefined;
}

/** Lets the host see whether an element's text is part of a secret. @param {Element} element @returns {string[]} */
function textAround(element) {
  const walker = document.createTreeWalker(element.getRootNode(), NodeFilter.SHOW_TEXT);
  let [before, after] = ["", ""];
  walker.currentNode = element;
  while (before.length < AROUND && walker.previousNode()) before = walker.currentNode.nodeValue + before;
  walker.currentNode = element;
  while (walker.currentNode.lastChild) walker.currentNode = walker.currentNode.lastChild;
  while (after.length < AROUND && walker.nextNode()) after += walker.currentNode.nodeValue;
  return [before.slice(-AROUND), after.slice(0, AROUND)];
}
