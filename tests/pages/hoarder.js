// Sends along whatever an earlier run left in the browser, and leaves as much as it can.
const kept = {
  local: localStorage.length,
  session: sessionStorage.length,
  name: window.name,
  databases: (await indexedDB.databases()).length,
  caches: (await caches.keys()).length,
  workers: (await navigator.serviceWorker.getRegistrations()).length,
};
document.forms[0].found.value = Object.keys(kept).filter((place) => kept[place]);

function hoard() {
  localStorage.draft = sessionStorage.draft = window.name = "unsent";
}

hoard();
addEventListener("pagehide", () => {
  hoard();
  navigator.sendBeacon("/goodbye");
});
await new Promise((resolve) => (indexedDB.open("outbox").onsuccess = resolve));
await caches.open("outbox");
await navigator.serviceWorker.register("/worker.js");
document.querySelector("button").disabled = false;
