// The API key: asked for when the server wants one, and kept until the tab is closed.

import { read } from "./state.js";
import { keep, recall } from "./tab.js";
import { h } from "./ui/dom.js";

let asking = null;

/** An author's token, which a platform puts in the fragment. Browsers never send that part to a server. */
export const token = () => read("token");

export const storedKey = () => token() ?? recall("key");

/** Resolves once there is another key than `refused` to try. All waiting requests share one dialog. */
export async function askForKey(refused) {
  if (storedKey() !== refused) return;
  asking ??= ask(refused !== undefined);
  await asking;
  asking = null;
}

function ask(again) {
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    title: "Printable ASCII characters",
    autocomplete: "off",
  });
  const form = h(
    "form.stack",
    { method: "dialog", onsubmit: () => keep("key", input.value.trim()) },
    h("h2#key-title", "This server needs its API key"),
    h("p.muted", "Whoever runs it can give you one. It is kept until you close this tab."),
    h("label.field", h("span", "API key"), input),
    again && h("p.notice.bad", { role: "alert" }, "The server refused that key."),
    h("button.primary", "Continue"),
  );
  const dialog = h("dialog.card", { "aria-labelledby": "key-title", closedby: "none" }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.remove())));
}
