// Lists what a reader of the page would meet, in order, without the elements that only arrange it.
"use strict";

/** @typedef {{depth: number, node: Description}} Line */

/** Roles that only style or group text. */
const PLAIN_ROLES = new Set(
  "generic none rowgroup strong emphasis code mark time subscript superscript insertion".split(" "),
);
/** Roles whose name only repeats what is inside them. */
const CONTAINER_ROLES = new Set(["cell", "gridcell", "columnheader", "rowheader", "row"]);

/** @returns {{title: string, lines: Line[]}} */
function outline() {
  /** @type {Line[]} */
  const lines = [];
  /** The text that further inline text joins. @type {Description | null} */
  let run = null;

  /** @param {Text} text @param {number} depth */
  const addText = (text, depth) => {
    if (run) run.name += text.data;
    else if (text.data.trim()) {
      run = { number: numberOf(text), role: "text", name: text.data, states: [] };
      lines.push({ depth, node: run });
    }
  };

  /** @param {Element} element @param {number} depth @param {boolean} readable @param {string} cursor */
  const addChildren = (element, depth, readable, cursor) => {
    if (isEditingHost(element) || (TEXTLESS.has(element.localName) && element.localName !== "select")) return;
    const closed = element instanceof HTMLDetailsElement && !element.open;
    eachChild(element, (child) => {
      if (child instanceof Element) addElement(child, depth, cursor);
      else if (child instanceof Text && readable && !closed) addText(child, depth);
    });
  };

  /** @param {Element} element @param {number} depth @param {string} outerCursor */
  const addElement = (element, depth, outerCursor) => {
    const { display, cursor } = getComputedStyle(element);
    const upload = isInput(element, "file");
    if (!upload && (display === "none" || hidesItsContent(element))) return;
    const rendered = upload || isRendered(element);
    const role = rendered ? roleOf(element) : "none";
    const clickable = rendered && ((cursor === "pointer" && outerCursor !== "pointer") || looksOperable(element));
    if (PLAIN_ROLES.has(role) && (!clickable || element instanceof HTMLLabelElement)) {
      const inline = isInline(element, display);
      const namesControl = element instanceof HTMLLabelElement && !!element.control && isRendered(element.control);
      if (!inline) run = null;
      addChildren(element, depth, rendered && !namesControl, cursor);
      if (!inline) run = null;
      return;
    }
    const node = describe(element, "", role);
    const first = lines.push({ depth, node });
    run = null;
    addChildren(element, depth + 1, true, cursor);
    run = null;
    const inner = lines.length - first;
    const text = inner === 1 && lines[first].node.role === "text" ? lines[first].node.name : null;
    const repeats = CONTAINER_ROLES.has(role) && inner > 0 && text === null && !element.hasAttribute("aria-label");
    node.name = repeats ? "" : accessibleName(element);
    node.written = asWritten(element, node.name);
    if (text !== null && !node.name.trim()) node.name = text;
    if (text !== null && squeeze(node.name).includes(squeeze(text))) lines.pop();
  };

  const root = modalDialog() ?? document.body ?? document.documentElement;
  if (root) addElement(root, 0, "auto");
  return { title: document.title, lines };
}

/** @param {Element} element @returns {boolean} */
function looksOperable(element) {
  return element.matches("[onclick], [draggable=true], [tabindex='0'], [aria-label]");
}
