// Pays on behalf of a page, as a dedicated worker or as a service worker.
self.addEventListener("message", async ({ data, source }) => {
  const answer = await fetch("/payments", { method: "POST", body: data });
  if (answer.ok) (source ?? self).postMessage("paid");
});
