// Finds the point at which the pointer reaches an element.
"use strict";

/** @typedef {{x: number, y: number}} Point */
/** @typedef {"hover" | "click" | "type" | "drop"} Purpose */

/** Where to try within a box, as shares of its width and height. */
const SPOTS = [
  [0.5, 0.5],
  [0.15, 0.5],
  [0.85, 0.5],
  [0.5, 0.15],
  [0.5, 0.85],
];
/** Each further attempt scrolls differently, to get out from under a sticky bar. @type {ScrollLogicalPosition[]} */
const ALIGNMENTS = ["center", "end", "start"];

/** @param {Point} point @returns {Element | null} */
function elementUnder({ x, y }) {
  let hit = document.elementFromPoint(x, y);
  for (let root = hit?.shadowRoot; root; root = hit?.shadowRoot) {
    const inner = root.elementFromPoint(x, y);
    // Slotted text reports its host, not the element of the shadow tree that shows it.
    const next = inner === hit ? root.elementsFromPoint(x, y).find((each) => each.getRootNode() === root) : inner;
    if (!next) break;
    hit = next;
  }
  return hit;
}

/** @param {Element} element @param {Element | null} hit @param {Purpose} purpose @returns {boolean} */
function reaches(element, hit, purpose) {
  if (!hit) return false;
  // What is being dragged is often under the pointer itself.
  if (purpose === "drop") return true;
  const line = lineage(hit);
  const operated = line.find((each) => each === element || each.matches("a[href], button, label"));
  if (operated instanceof HTMLLabelElement && operated.control === element) return true;
  if (line.includes(element)) return operated === element || !(element instanceof HTMLLabelElement);
  if (operated && operated === element.closest("a[href], button")) return true;
  // Editors and floating labels draw over their own field.
  const wrappers = lineage(element)
    .slice(1, 3)
    .filter((each) => !each.matches("html, body, main, form"));
  return purpose === "type" && wrappers.some((wrapper) => line.includes(wrapper));
}

/** @param {Element} element @returns {Point[]} */
function pointsOn(element) {
  const contents = document.createRange();
  contents.selectNodeContents(element);
  const own = [...element.getClientRects()].filter((box) => box.width * box.height > 0);
  return (own.length ? own : [...contents.getClientRects()]).slice(0, 8).flatMap((box) => {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
    return width > 0 && height > 0 ? SPOTS.map(([x, y]) => ({ x: left + width * x, y: top + height * y })) : [];
  });
}

/** @param {Element | null} hit @returns {Refusal} */
function obscuredBy(hit) {
  if (!hit) return new Refusal("target_obscured", "cannot be scrolled into view");
  const cover = lineage(hit).find((each) => each.matches("dialog, [role$=dialog]")) ?? hit;
  const tag = cover.localName + (cover.getAttribute("id") ? `#${cover.getAttribute("id")}` : "");
  return new Refusal("target_obscured", "is covered by", [describe(cover, `<${tag}> ${nameOf(cover)}`)]);
}

/** @param {number} number @param {Purpose} purpose @param {number} attempt @returns {Point} */
function aim(number, purpose, attempt) {
  const element = elementAt(number);
  const operates = purpose === "click" || purpose === "type";
  if (operates && isDisabled(controlOf(element))) throw new Refusal("target_disabled", "is disabled");
  if (element instanceof HTMLOptionElement && !element.checkVisibility()) {
    throw new Refusal("target_unsuitable", "is in a closed list, which takes a `select` step");
  }
  const works = (/** @type {Point} */ point) => reaches(element, elementUnder(point), purpose);
  const [centre] = pointsOn(element);
  if (attempt === 0 && centre && works(centre)) return centre;
  // A styled checkbox is often out of sight, and operated through its label.
  const surfaces = [element, ...labelsOf(element).filter((label) => label instanceof HTMLLabelElement)];
  let obstacle = null;
  for (const surface of surfaces) {
    surface.scrollIntoView({ block: ALIGNMENTS[attempt % ALIGNMENTS.length], inline: "center", behavior: "instant" });
    const points = pointsOn(surface);
    const point = points.find(works);
    if (point) return point;
    obstacle ??= points.length ? elementUnder(points[0]) : null;
  }
  throw obscuredBy(obstacle);
}

/**
 * Checks the aim once the pointer is there. In a frame it must also have arrived: Chromium routes input between
 * frames by what it last drew.
 * @param {number} number @param {Purpose} purpose @param {Point} point
 */
function confirmAim(number, purpose, point) {
  const hit = elementUnder(point);
  if (!reaches(elementAt(number), hit, purpose)) throw obscuredBy(hit);
  if (window !== top && !hit?.matches(":is(*):hover")) throw new Refusal("target_obscured", "is still moving");
}

/** Turns a point of a frame into one of this document. @param {number} number @param {Point} inner @returns {Point} */
function pointThroughFrame(number, inner) {
  const frame = /** @type {HTMLElement} */ (elementAt(number));
  const [box, style] = [frame.getBoundingClientRect(), getComputedStyle(frame)];
  const point = {
    x: box.left + ((frame.clientLeft + parseFloat(style.paddingLeft) + inner.x) * box.width) / frame.offsetWidth,
    y: box.top + ((frame.clientTop + parseFloat(style.paddingTop) + inner.y) * box.height) / frame.offsetHeight,
  };
  const hit = elementUnder(point);
  if (hit !== frame) throw obscuredBy(hit);
  return point;
}

/** Resolves once what an input queued has run, such as the submission of a form. @returns {Promise<void>} */
function queuedTasks() {
  return scheduler.postTask(() => {});
}

/** @returns {Promise<void>} */
function drawn() {
  return new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => resolve())));
}
