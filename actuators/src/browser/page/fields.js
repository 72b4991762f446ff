// Readies form fields for input, and sets the values that no keyboard can type.
"use strict";

const PICKED_TYPES = ["date", "time", "datetime-local", "month", "week", "color", "range"];
const TYPED_TYPES = ["text", "search", "url", "tel", "email", "password", "number"];

/** A label stands for its control. @param {Element} element @returns {Element} */
function controlOf(element) {
  const label = element.matches("input, select, textarea, button, a") ? null : element.closest("label");
  return label?.control ?? element;
}

/** @param {number} number */
function focusOn(number) {
  const element = controlOf(elementAt(number));
  if (isDisabled(element)) throw new Refusal("target_disabled", "is disabled");
  const focusable = lineage(element).find(isEditingHost) ?? element;
  if (focusable instanceof HTMLElement || focusable instanceof SVGElement) focusable.focus();
  if (!lineage(focusedElement()).includes(focusable))
    throw new Refusal("target_unfocusable", "does not keep the focus");
}

/** @param {Element} field @param {number} length */
function requireRoom(field, length) {
  if (field.hasAttribute("readonly")) throw new Refusal("target_disabled", "is read-only");
  const most = field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement ? field.maxLength : -1;
  if (most >= 0 && length > most) throw new Refusal("bad_value", `takes at most ${most} characters`);
}

/**
 * Selects the field's content, so that typing replaces it.
 * @param {number} number @param {string} text @returns {boolean} Whether the value is typed, rather than set.
 */
function readyField(number, text) {
  const field = controlOf(elementAt(number));
  const picked = isInput(field, ...PICKED_TYPES);
  const typed = isInput(field, ...TYPED_TYPES) || field instanceof HTMLTextAreaElement;
  if (!picked && !typed && !(field instanceof HTMLElement && field.isContentEditable)) {
    throw new Refusal("target_unsuitable", "is not a field that takes text");
  }
  requireRoom(field, text.length);
  if (isInput(field, "number", ...PICKED_TYPES)) {
    const trial = /** @type {HTMLInputElement} */ (field.cloneNode());
    trial.value = text;
    const kept = trial.value.toLowerCase() === text.toLowerCase() || (field.type === "datetime-local" && trial.value);
    if (!kept) throw new Refusal("bad_value", `is a ${field.type} field, which cannot hold that value`);
  }
  focusOn(number);
  if (typed) /** @type {HTMLInputElement} */ (field).select();
  else if (!picked) getSelection()?.selectAllChildren(field);
  return !picked;
}

/** @param {Element} field */
function announceChange(field) {
  field.dispatchEvent(new InputEvent("input", { bubbles: true, composed: true }));
  field.dispatchEvent(new Event("change", { bubbles: true }));
}

/** From this world the setter is the browser's own, so frameworks that wrap it see a change by the user.
 * @param {number} number @param {string} text */
function setValue(number, text) {
  const field = /** @type {HTMLInputElement} */ (controlOf(elementAt(number)));
  field.value = text;
  announceChange(field);
}

/** @param {number} number @returns {HTMLInputElement} */
function passwordField(number) {
  const field = controlOf(elementAt(number));
  if (isInput(field, "password")) return field;
  throw new Refusal("secret_refused", "is not a password field");
}

/** @param {number} number @returns {string} The origin of the field's own document. */
function passwordOrigin(number) {
  passwordField(number);
  return origin;
}

/**
 * Keystrokes go wherever the focus is, so a secret is set instead, with no page script between check and write.
 * @param {number} number @param {string} secret
 */
function setSecret(number, secret) {
  passwordField(number).focus();
  const field = passwordField(number);
  requireRoom(field, secret.length);
  secretFields.add(field);
  field.value = secret;
  // The page's handlers may wait on the network, and the host needs this answer first.
  scheduler.postTask(() => announceChange(field));
}

/**
 * @param {number} number @param {string} wanted
 * @returns {number | null} The option's index, or null for a list that the page draws itself.
 */
function findOption(number, wanted) {
  const list = controlOf(elementAt(number));
  if (!(list instanceof HTMLSelectElement)) return null;
  const options = [...list.options];
  const labelled = options.filter((option) => fold(option.label) === fold(wanted));
  const found = labelled.length ? labelled : options.filter((option) => option.value === wanted);
  const listed = (/** @type {HTMLOptionElement[]} */ some) =>
    some.slice(0, 20).map((option) => ({ ...describe(option, option.label, "option"), value: option.value }));
  if (!found.length) throw new Refusal("target_not_found", "has no such option among", listed(options));
  if (found.some((option) => option.value !== found[0].value)) {
    throw new Refusal("target_ambiguous", "has several such options:", listed(found));
  }
  if (isDisabled(found[0])) throw new Refusal("target_disabled", "has that option disabled");
  return found[0].index;
}

/** @param {number} number @param {number} index */
function chooseOption(number, index) {
  const list = /** @type {HTMLSelectElement} */ (controlOf(elementAt(number)));
  list.focus();
  list.selectedIndex = index;
  announceChange(list);
}

/** @param {number} number @param {boolean} checked @returns {boolean} */
function needsToggle(number, checked) {
  const box = controlOf(elementAt(number));
  const [role, states] = [isInput(box, "checkbox", "radio") ? box.type : roleOf(box), statesOf(box)];
  if (!/checkbox|radio|switch/.test(role) && !box.hasAttribute("aria-checked")) {
    throw new Refusal("target_unsuitable", "is not a checkbox, radio button or switch");
  }
  const differs = states.includes("checked") !== checked;
  if (differs && !checked && role.endsWith("radio")) {
    throw new Refusal("target_unsuitable", "is a radio button, which is unchecked by checking another");
  }
  return differs;
}

/** The one file input that the element is, labels or holds. @param {number} number @returns {Element | null} */
function fileInput(number) {
  /** @type {Element[]} */
  const inputs = [];
  eachElement(controlOf(elementAt(number)), (element) => isInput(element, "file") && inputs.push(element));
  return inputs.length === 1 ? inputs[0] : null;
}

/** @param {number} number @returns {boolean} */
function hasFileInput(number) {
  const input = fileInput(number);
  if (input && isDisabled(input)) throw new Refusal("target_disabled", "is disabled");
  return input !== null;
}

/** Discards what a tab keeps from one document to the next. */
function forgetTab() {
  sessionStorage.clear();
  window.name = "";
}
