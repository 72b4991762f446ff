// Adds to the form what happened on the page, so that the server can see it.
const form = document.querySelector("form");
const on = (id, type, handler) => document.getElementById(id).addEventListener(type, handler);
const seen = {};
let holdingKnob = false;

on("tip", "click", () => (seen.tip = "yes"));
on("terms", "scroll", ({ target }) => target.scrollTop > 100 && (seen.scrolled = "yes"));
on("coupon", "dragstart", (event) => event.dataTransfer.setData("text/plain", "SPRING"));
on("basket", "dragover", (event) => event.preventDefault());
on("basket", "drop", (event) => (seen.coupon = event.dataTransfer.getData("text/plain")));
on("knob", "pointerdown", () => (holdingKnob = true));
on("slot", "pointerup", () => holdingKnob && (seen.knob = "moved"));
on("memo", "input", ({ target }) => (seen.memo = target.textContent));

for (const type of ["click", "keydown", "pointerdown"]) {
  addEventListener(type, (event) => event.isTrusted || (seen.synthetic = type), true);
}

form.addEventListener("formdata", ({ formData }) => {
  for (const name of Object.keys(seen).sort()) formData.set(name, seen[name]);
});
