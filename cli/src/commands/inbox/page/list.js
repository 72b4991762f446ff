// The live list of what waits, and the choice of several.

import { call } from "./api.js";
import { ago, button, effects, find, make, onPress, part } from "./dom.js";

/**
 * @typedef {{id: string, rehearsal: string, purpose: string, request: string, values: string, asked_by: string,
 *   updated: string, needs: number, signed_by: string[]}} Row
 * @typedef {{approver: string, revision: number, total: number, matching: number, rows: Row[]}} Listed
 * @typedef {{open: (rows: Row[]) => void, changed: (rows: Row[], gone: Row[]) => void}} Viewer
 */

const PAGE = 100;
const MOST = 10_000;
const search = find("search", HTMLInputElement);
const all = find("all", HTMLInputElement);

/** @type {Listed} */
let listed = { approver: "", revision: 0, total: 0, matching: 0, rows: [] };
/** @type {Viewer} */
let viewer;
/** @type {Map<string, Row>} */
const chosen = new Map();
/** @type {Map<string, {drawn: string, item: HTMLElement, box: HTMLInputElement, opener: HTMLElement}>} */
let items = new Map();
let [limit, current, lastPlace] = [PAGE, "", 0];
let polling = new AbortController();

/** @param {Viewer} to */
export function start(to) {
  viewer = to;
  refresh();
}

/** Asks for the list at once, and from then on whenever it changes. */
export async function refresh() {
  polling.abort();
  const { signal } = (polling = new AbortController());
  let seen = /** @type {number | null} */ (null);
  while (!signal.aborted) {
    try {
      const before = listed.rows;
      listed = await call("list", { seen, search: search.value, limit }, signal);
      const still = new Set(listed.rows.map((row) => row.id));
      const gone = seen === null ? [] : before.filter((row) => !still.has(row.id));
      for (const row of gone) chosen.delete(row.id);
      seen = listed.revision;
      part("offline").textContent = "";
      draw();
      viewer.changed(listed.rows, gone);
    } catch {
      if (!signal.aborted) part("offline").textContent = "Reconnecting…";
      seen = null;
    }
    await new Promise((done) => setTimeout(done, seen === null ? 2000 : 200));
  }
}

/** @param {Row} row */
export function quorum(row) {
  const names = row.signed_by.map((name) => (name === listed.approver ? "you" : name)).join(", ");
  return row.needs > 1 ? `${row.signed_by.length} of ${row.needs} approvals${names && `: ${names}`}` : "";
}

/** @param {Row} row */
function itemOf(row) {
  const drawn = JSON.stringify(row) + ago(row.updated);
  const old = items.get(row.id);
  if (old?.drawn === drawn) return old;
  const box = old?.box ?? make("input", { type: "checkbox", ariaLabel: `Select ${row.id}` });
  const opener = old?.opener ?? make("button", {});
  box.onchange = () => choose([row], box.checked);
  opener.onclick = () => viewer.open([row]);
  opener.replaceChildren(
    make("strong", {}, row.purpose || row.id),
    make("span", { className: "muted" }, ago(row.updated)),
    make("span", { className: "wide" }, row.values),
    make("span", { className: "wide muted" }, `${row.id} · ${row.request}`),
    make("span", { className: "wide badge", hidden: row.needs < 2 }, quorum(row)),
  );
  return { drawn, box, opener, item: old?.item ?? make("li", {}, make("label", {}, box), opener) };
}

/** Items that stay are not moved, so that they keep the focus. */
function draw() {
  const { approver, total, matching, rows } = listed;
  const next = new Map(rows.map((row) => [row.id, itemOf(row)]));
  for (const [id, { item }] of items) if (!next.has(id)) item.remove();
  let place = part("rows").firstChild;
  for (const { item } of next.values()) {
    if (item === place) place = item.nextSibling;
    else part("rows").insertBefore(item, place);
  }
  items = next;
  document.title = `${total ? `(${total}) ` : ""}sendonce inbox`;
  part("approver").textContent = approver;
  part("total").textContent = total.toLocaleString("en");
  part("empty").textContent = total ? "Nothing matches." : "Nothing waits for you. New effects appear here at once.";
  part("empty").hidden = matching > 0;
  part("all-label").hidden = matching < 2;
  part("all-text").textContent = `Select ${matching > MOST ? "the first" : "all"} ${effects(Math.min(matching, MOST))}`;
  button("more").hidden = rows.length >= Math.min(matching, MOST);
  mark();
}

function mark() {
  for (const [id, { box, opener }] of items) [box.checked, opener.ariaCurrent] = [chosen.has(id), `${id === current}`];
  all.checked = chosen.size >= Math.min(listed.matching, MOST) && listed.rows.every((row) => chosen.has(row.id));
  all.indeterminate = chosen.size > 0 && !all.checked;
  part("chosen").hidden = chosen.size === 0;
  button("review-chosen").textContent = `Review ${effects(chosen.size)}`;
}

/**
 * @param {Row[]} rows
 * @param {boolean} wanted
 */
export function choose(rows, wanted) {
  for (const row of rows) {
    if (wanted) chosen.set(row.id, row);
    else chosen.delete(row.id);
  }
  mark();
}

/** @param {string} id The effect that is being read, or none. */
export function highlight(id) {
  current = id;
  if (id) lastPlace = [...items.keys()].indexOf(id);
  mark();
}

/**
 * Puts the focus back where the reader left the list, past what they have decided.
 * @param {Row[]} decided
 */
export function resume(decided) {
  const left = [...items].filter(([id]) => !decided.some((row) => row.id === id));
  left[Math.max(0, Math.min(lastPlace, left.length - 1))]?.[1].opener.focus();
}

const focused = () => [...items.values()].findIndex(({ item }) => item.contains(document.activeElement));

/** @param {number} by */
export function move(by) {
  const from = focused() < 0 && current ? lastPlace : focused();
  [...items.values()][Math.max(0, from + by)]?.opener.focus();
}

export const toggleFocused = () => [...items.values()][focused()]?.box.click();

/** @type {(words: string) => Promise<Row[]>} */
const everything = async (words) => (await call("list", { seen: null, search: words, limit: MOST })).rows;

onPress(all, part("offline"), async () => {
  if (all.checked) choose(await everything(search.value), true);
  else choose([...chosen.values()], false);
});
button("clear").addEventListener("click", () => choose([...chosen.values()], false));
onPress(button("review-chosen"), part("offline"), async () => {
  // Someone may have decided chosen effects that are not in view.
  if (listed.total <= MOST) {
    const waiting = new Set((await everything("")).map((row) => row.id));
    choose([...chosen.values()].filter((row) => !waiting.has(row.id)), false);
  }
  if (chosen.size) viewer.open([...chosen.values()]);
});
button("more").addEventListener("click", () => {
  limit += 4 * PAGE;
  refresh();
});
search.addEventListener("input", () => {
  limit = PAGE;
  refresh();
});
