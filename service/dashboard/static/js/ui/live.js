// A part of the page that follows the state, with its loading, empty and error looks.

import { Problem } from "../api.js";
import { read, watch } from "../state.js";
import { fill, h } from "./dom.js";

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
  // What the URL asks for will be refused again, so the way out is to drop it.
  const fresh = `#${new URLSearchParams({ model: read("model") ?? "" })}`;
  const restart = h("a.button", { href: location.hash === fresh ? "#" : fresh }, "Start afresh");
  const notice = blank(title, error.message, asked ? restart : h("button", { onclick: retry }, "Try again"));
  notice.role = "alert";
  return notice;
}
