// Filters the report's effects. Each is kept as the markup that sendonce escaped, and only those shown become elements.

const PAGE = 200;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
const [list, words, standing, shown, more] = ["effects", "words", "standing", "shown", "more"].map(element);

const waiting = [...document.querySelectorAll('script[type="text/plain"]')].map((chunk) => chunk.textContent ?? "");
const all = [list.innerHTML, ...waiting].flatMap((markup) => markup.split(/(?=<details )/));

/**
 * Matches the words in an effect's text, however its characters were escaped, and not in its tags.
 * @param {string} text
 */
function pattern(text) {
  const literal = text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`${literal.replace(/["'&<>]/g, "(?:&#?\\w+;|[\"'])")}(?![^<]*>)`, "i");
}

let limit = PAGE;

function draw() {
  const wanted = words.value.trim() ? pattern(words.value.trim()) : null;
  const marker = `data-is="${standing.value}"`;
  const found = all.filter((effect) => (!standing.value || effect.includes(marker)) && (!wanted || wanted.test(effect)));
  list.innerHTML = found.slice(0, limit).join("");
  shown.textContent = `${Math.min(limit, found.length)} of ${found.length} shown`;
  more.hidden = found.length <= limit;
}

let typing = 0;
for (const filter of [words, standing]) {
  filter.addEventListener("input", () => {
    limit = PAGE;
    clearTimeout(typing);
    typing = window.setTimeout(draw, 100);
  });
}
more.addEventListener("click", () => {
  limit += PAGE;
  draw();
});
draw();
