// A part of the page that follows the state, with its loading, empty and error looks.

import { Problem } from "../api.js";
import { watch } from "../state.js";
import { link } from "./controls.js";
import { fill, h } from "./dom.js";

const AFRESH = Object.fromEntries(["node", "graph", "q", "class", "snapshot", "method", "min", "max", "keep", "without", "by"].map((name) => [name, null]));

/**
 * An element that shows `await render(select(), signal)`, anew whenever that value changes.
 * A render that has been overtaken is dropped, so a late reply never replaces a newer one.
 */
export function live(scope, select, render) {
  const box = h("div.live");

  async function show(value, signal) {
    box.ariaBusy = true;
    let content;
    try {
      content = await render(value, signal);
    } catch (error) {
      if (!signal.aborted) content = failure(error, () => show(value, signal));
    }
    if (signal.aborted) return;
    if (content !== box.firstChild) fill(box, content);
    box.ariaBusy = false;
  }
  watch(scope, select, show);
  return box;
}

export const blank = (title, text, ...more) => h("div.blank", h("h2", title), h("p.muted", text), more);

function failure(error, retry) {
  if (!(error instanceof Problem)) reportError(error);
  const asked = error.status >= 400 && error.status < 500;
  const title = error.status === 404 ? "Not found" : asked ? "The request was refused" : "Something went wrong";
  // What the URL asks for will be refused again, so the way out is to drop it. A draft, locks and the target stay.
  const restart = Object.assign(link(error.remedy ?? AFRESH, "Start afresh"), { className: "button" });
  const notice = blank(title, error.message, h("div.actions", h("button", { onclick: retry }, "Try again"), asked && restart));
  notice.role = "alert";
  return notice;
}
