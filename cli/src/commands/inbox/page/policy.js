// Signs a change of policy with a passkey, so that its holder counts towards the quorum for changes.

import { button, find, make, onPress, part, toast } from "./dom.js";
import { sign } from "./passkey.js";

const dialog = find("policy", HTMLDialogElement);

button("open-policy").addEventListener("click", () => {
  find("menu", HTMLDetailsElement).open = false;
  dialog.showModal();
});
button("close-policy").addEventListener("click", () => dialog.close());

onPress(button("sign-policy"), part("policy-error"), async () => {
  const text = `${find("policy-text", HTMLTextAreaElement).value.trim()}\n`;
  if (!text.startsWith("sendonce policy change")) throw new Error("That is not the text of a policy change.");
  const file = new Blob([JSON.stringify({ passkey: await sign("sendonce-policy", text) })]);
  make("a", { href: URL.createObjectURL(file), download: "policy.sig" }).click();
  dialog.close();
  toast("Saved policy.sig. It goes with --signature.");
});
