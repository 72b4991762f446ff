// Runs sendonce's own verifier on the files that are dropped on the page.

/**
 * @typedef {{message: string, hint: string}} Finding
 * @typedef {{id: string, state: string, outcome: string | null}} Effect
 * @typedef {{verdict: string, effects: Effect[], findings: Finding[], proved: string[], asserted: string[],
 *   not_checked: string[], error?: Finding}} Answer
 */

const MOST_LISTED = 200;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const inputs = ["pack", "trust"].map(element);
const compiled = WebAssembly.compile(Uint8Array.from(atob(element("wasm").textContent ?? ""), (c) => c.charCodeAt(0)));

/**
 * @param {Uint8Array[]} files the pack, and the trust file if there is one
 * @returns {Promise<Answer>}
 */
async function verify(files) {
  let json = "";
  /** @type {(at: number, length: number) => Uint8Array} */
  const bytes = (at, length) => new Uint8Array(/** @type {WebAssembly.Memory} */ (exports.memory).buffer, at >>> 0, length);
  const page = {
    /** @type {(file: number, at: number, length: number) => number} */
    read(file, at, length) {
      const part = files[file].subarray(0, length);
      files[file] = files[file].subarray(part.length);
      bytes(at, length).set(part);
      return part.length;
    },
    /** @type {(at: number, length: number) => void} */
    answer(at, length) {
      json = new TextDecoder().decode(bytes(at, length));
    },
  };
  const { exports } = await WebAssembly.instantiate(await compiled, { page });
  /** @type {(hasTrust: boolean) => void} */ (exports.run)(files.length > 1);
  return JSON.parse(json);
}

/** @type {(tag: string, ...children: (Node | string)[]) => HTMLElement} */
function make(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @type {(title: string, tone: string, findings: Finding[], sections?: Record<string, string[]>) => void} */
function show(title, tone, findings, sections = {}) {
  element("verdict").className = tone;
  document.querySelector("h1")?.replaceChildren(title);
  element("findings").replaceChildren(...findings.map((finding) => make("p", `${finding.message}. ${finding.hint}`)));
  /** @param {[string, string[]]} entry */
  const section = ([name, lines]) => make("section", make("h2", name), make("ul", ...lines.map((line) => make("li", line))));
  element("claims").replaceChildren(...Object.entries(sections).map(section));
}

let latest = 0;

async function check() {
  const turn = ++latest;
  if (!inputs[0].files?.length) return;
  show("Checking…", "", []);
  const files = inputs.flatMap((input) => [...(input.files ?? [])]);
  const answer = await Promise.all(files.map(async (file) => new Uint8Array(await file.arrayBuffer())))
    .then(verify)
    .catch((why) => /** @type {Answer} */ ({ error: { message: String(why), hint: "Use `sendonce verify`." } }));
  if (turn !== latest) return;
  if (answer.error) return show("Not checked", "rejected", [answer.error]);
  if (answer.verdict === "rejected") return show(answer.verdict, answer.verdict, answer.findings);
  const effects = answer.effects.toSorted((a, b) => Number(a.outcome === "confirmed") - Number(b.outcome === "confirmed"));
  show(answer.verdict, answer.verdict, answer.findings, {
    Proved: answer.proved,
    "Asserted by the host": answer.asserted,
    "Not checked": answer.not_checked,
    [`Effects (${effects.length}), exceptions first`]: effects.slice(0, MOST_LISTED).map((it) => `${it.id}: ${it.outcome ?? it.state}`),
  });
}

for (const input of inputs) input.addEventListener("change", check);
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", async (event) => {
  event.preventDefault();
  for (const file of [...(event.dataTransfer?.files ?? [])]) {
    const one = new DataTransfer();
    one.items.add(file);
    inputs[(await file.slice(0, 16).text()).trimStart().startsWith("{") ? 1 : 0].files = one.files;
  }
  await check();
});
