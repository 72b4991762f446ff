// Buttons that write at awkward times. `/cue` is answered when the test wants them to go on.
const on = (id, event, handler) => document.getElementById(id).addEventListener(event, handler);
const show = (text) => (document.getElementById("out").innerHTML = `<p role="status">${text}</p>`);
const post = (options, url = "/payments") => fetch(url, { method: "POST", body: "120.00", ...options });
const paid = (answer) => answer.ok && show("Paid");

on("more", "click", () => show("Details"));
on("ask", "click", () => confirm("Sure?"));
on("note", "input", () => post({ body: document.getElementById("note").value }, "/autosave"));
on("later", "click", () => fetch("/cue").then(() => post().then(paid)));
on("impatient", "click", async () => {
  const first = new AbortController();
  post({ signal: first.signal }).catch(() => {});
  await fetch("/cue");
  first.abort();
  setTimeout(() => [post().then(paid), fetch("/retried")], 300);
});
on("again", "click", () => post().then(() => fetch("/cue").then(() => post().then(() => show("Retried")))));
