// The server's letter, in a dialog from which it can be printed.

import { post } from "../api.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";

/** `request` is the body for /letter. */
export function openLetter(request) {
  const open = new AbortController();
  const frame = h("iframe", { title: "Letter", sandbox: "allow-same-origin allow-modals" });
  const printer = h("button.primary", { type: "button", disabled: true, onclick: () => frame.contentWindow.print() }, "Print");
  const page = live(open.signal, () => request, async (_, signal) => {
    frame.src = URL.createObjectURL(await post("letter", request, signal, "blob"));
    return frame;
  });
  frame.onload = () => {
    URL.revokeObjectURL(frame.src);
    // As tall as the letter, so that the browser's own Print gets all of it too.
    frame.height = frame.contentDocument.documentElement.scrollHeight;
    frame.contentWindow.addEventListener("keydown", ({ key }) => key === "Escape" && dialog.close());
    printer.disabled = false;
  };
  const buttons = h("form.actions", { method: "dialog" }, h("button", "Close"), printer);
  const dialog = h("dialog.card.letter", { "aria-label": "Letter", onclose: () => open.abort() }, buttons, page);
  open.signal.onabort = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}
