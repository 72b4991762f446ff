// Reading a statement, and approving or denying it.

import { call, describe } from "./api.js";
import { ago, button, effects, explain, find, make, onPress, part, showStatement, toast } from "./dom.js";
import * as list from "./list.js";
import { sign, signEach } from "./passkey.js";

/**
 * @typedef {import("./list.js").Row} Row
 * @typedef {{what: string, was: string | null, now: string | null}} Change
 * @typedef {{statement: string, warnings: string[], rehearsal: string | null, screenshots: string[],
 *   earlier: {at: string, changes: Change[], more: boolean} | null}} Review
 */

const MOST_WARNINGS = 50;
const lasting = find("lasting", HTMLSelectElement);
const denial = find("denial", HTMLDialogElement);
const reason = find("reason", HTMLInputElement);
const alert = part("review-error");

/** @type {Row[]} */
let rows = [];
/** @type {Review | null} What is on the screen, while it may be signed. */
let shown = null;
let loading = new AbortController();

/** @param {Row[]} some */
const named = (some) => (some.length === 1 ? some[0].id : effects(some.length));

/** @param {Row[]} chosen */
export function open(chosen) {
  // The phone's own way back then leads to the list.
  if (part("review").hidden) history.pushState(null, "");
  const [first] = (rows = chosen);
  const isOne = rows.length === 1;
  const about = [first.id, `asked by ${first.asked_by}`, ago(first.updated), list.quorum(first)].filter(Boolean);
  part("review-title").textContent = isOne ? first.purpose || first.id : effects(rows.length);
  part("review-about").textContent = isOne ? about.join(" · ") : "One signature covers them all.";
  button("approve").textContent = isOne ? "Approve" : `Approve ${rows.length.toLocaleString("en")}`;
  [part("review").hidden, part("idle").hidden] = [false, true];
  list.highlight(isOne ? first.id : "");
  part("reading").scrollTop = 0;
  part("review-title").focus({ preventScroll: true });
  load();
}

/** @param {Row[]} decided */
function close(decided) {
  loading.abort();
  denial.close();
  [part("review").hidden, part("idle").hidden, rows, shown] = [true, false, [], null];
  list.highlight("");
  list.resume(decided);
}

async function load() {
  loading.abort();
  const { signal } = (loading = new AbortController());
  withhold("");
  draw({ statement: "Loading…", warnings: [], rehearsal: null, screenshots: [], earlier: null });
  try {
    const review = await call("review", { ids: rows.map((row) => row.id), expires_ms: Number(lasting.value) }, signal);
    draw(review);
    shown = review;
    button("approve").disabled = button("deny").disabled = false;
  } catch (error) {
    if (signal.aborted) return;
    part("statement").textContent = "";
    withhold(explain(error));
  }
}

/** @param {string} why */
function withhold(why) {
  [shown, alert.textContent, button("reload").hidden] = [null, why, !why];
  button("approve").disabled = button("deny").disabled = true;
}

/**
 * The text never changes under its reader. If the effect has, they are told.
 * @param {Row[]} waiting
 * @param {Row[]} gone
 */
export function compare(waiting, gone) {
  const isDeciding = [button("approve"), button("sign-denial")].some((control) => control.ariaBusy === "true");
  if (rows.length !== 1 || isDeciding) return;
  const isOpen = (/** @type {Row} */ row) => row.id === rows[0].id;
  if (gone.some(isOpen)) return withhold("This no longer waits: someone has decided it, or the agent is changing it.");
  const now = waiting.find(isOpen);
  if (!now || now.rehearsal === rows[0].rehearsal) return;
  rows = [now];
  if (shown?.rehearsal === now.rehearsal) return;
  loading.abort();
  withhold("The agent has changed this effect since you opened it.");
}

/** @param {Review} review */
function draw({ statement, warnings, screenshots, earlier }) {
  const unlisted = warnings.length - MOST_WARNINGS;
  const notes = [...warnings.slice(0, MOST_WARNINGS), ...(unlisted > 0 ? [`And ${unlisted} more like these.`] : [])];
  part("warnings").replaceChildren(...notes.map((text) => make("p", { className: "note" }, text)));
  showStatement(part("statement"), statement);
  part("pictures").hidden = button("to-pictures").hidden = screenshots.length === 0;
  part("screenshots").replaceChildren(...screenshots.map(picture));
  part("earlier").hidden = !earlier;
  if (!earlier) return;
  part("earlier-at").textContent = ago(earlier.at);
  const ending = earlier.more ? "And more." : earlier.changes.length ? "" : "Nothing. It is the same request.";
  part("changes").replaceChildren(...earlier.changes.flatMap(change), ending);
}

/** @param {Change} change */
function change({ what, was, now }) {
  const values = [make("del", {}, was ?? "absent"), make("ins", {}, now ?? "absent")];
  return [make("dt", {}, what), make("dd", {}, ...values)];
}

/** @param {string} png */
function picture(png) {
  const image = make("img", { src: `data:image/png;base64,${png}`, alt: "The page just before the write" });
  const zoom = make("button", { ariaPressed: "false", title: "Zoom" }, image);
  zoom.onclick = () => (zoom.ariaPressed = `${zoom.ariaPressed !== "true"}`);
  return zoom;
}

/**
 * @param {Row[]} decided
 * @param {string} message
 */
function finish(decided, message) {
  toast(message);
  list.choose(decided, false);
  if (rows === decided) {
    close(decided);
    history.back();
  }
  list.refresh();
}

/** @param {"approve" | "deny" | "back"} id */
export function press(id) {
  if (!part("review").hidden) button(id).click();
}

onPress(button("approve"), alert, async () => {
  if (!shown) return;
  const [decided, { statement }] = [rows, shown];
  const assertion = await sign("sendonce-grant", statement);
  await call("approve", { ids: decided.map((row) => row.id), statement, assertion }).catch((error) => {
    if (rows === decided) withhold("Not approved.");
    throw error;
  });
  finish(decided, `You approved ${named(decided)}.`);
});

/** @type {(some: Row[]) => Promise<string[]>} */
const denials = (some) => call("denials", { ids: some.map((row) => row.id), reason: reason.value });

button("deny").addEventListener("click", () => {
  part("denial-title").textContent = `Deny ${named(rows)}`;
  reason.value = part("denial-text").textContent = part("denial-error").textContent = "";
  denial.showModal();
});

reason.addEventListener("input", async () => {
  const typed = reason.value;
  const [text] = typed.trim() ? await denials(rows.slice(0, 1)).catch(() => []) : [];
  const others = rows.length > 1 ? `\n…and the same for ${(rows.length - 1).toLocaleString("en")} more.` : "";
  if (reason.value === typed) showStatement(part("denial-text"), text ? text + others : "");
});

reason.addEventListener("keydown", (event) => event.key === "Enter" && button("sign-denial").click());

onPress(button("sign-denial"), part("denial-error"), async () => {
  if (!reason.value.trim()) throw new Error("Give a reason.");
  const [decided, texts] = [rows, await denials(rows)];
  const { assertion, paths } = await signEach("sendonce-deny", texts);
  const signed = decided.map(({ id }, at) => ({ id, statement: texts[at], path: paths[at] }));
  const refused = await call("deny", { denials: signed, assertion });
  if (refused.length) throw new Error(`${refused.length} of ${signed.length} not denied. ${describe(refused[0])}`);
  finish(decided, `You denied ${named(decided)}.`);
});

button("to-pictures").addEventListener("click", () => part("pictures").scrollIntoView());
button("keep").addEventListener("click", () => denial.close());
button("back").addEventListener("click", () => history.back());
button("reload").addEventListener("click", () => open(rows));
lasting.addEventListener("change", load);
addEventListener("popstate", () => part("review").hidden || close([]));
