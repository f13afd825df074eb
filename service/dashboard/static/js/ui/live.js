// A part of the page that follows the state, with its loading, empty and error looks.

import { Problem } from "../api.js";
import { token } from "../key.js";
import { hrefWith, nameOf, read, restart, watch } from "../state.js";
import { fill, h } from "./dom.js";

const DROPPED = ["node", "graph", "to", "q", "class", "snapshot", "method", "min", "max", "goal", "top", "keep", "without", "by"];
const TITLES = { 401: "Access was refused", 403: "Access was refused", 404: "Not found" };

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
  const notice = error.code === "unknown_model" && !error.remedy ? retired() : refused(error, retry);
  notice.role = "alert";
  return notice;
}

/** A link that opens the model anew, in the state after `patch`. */
export function restartLink(patch, text) {
  function onclick(event) {
    event.preventDefault();
    restart(patch);
  }
  return h("a.button", { href: hrefWith(patch), onclick }, text);
}

const retired = () =>
  blank(
    "This version is no longer served",
    "Your question is kept for the version that is.",
    restartLink({ model: nameOf(read("model")) }, "Open the current version"),
  );

/** A refusal's own words, folded away. They are of no use to an author. */
export const technicalNote = ({ technical }) => technical && !token() && h("details", h("summary", "For developers"), h("p.muted", technical));

function refused(problem, retry) {
  const { status, message, remedy } = problem;
  const asked = status >= 400 && status < 500;
  // What the URL asks for will be refused again, so the way out is to drop it. A draft, locks and the target stay.
  const afresh = asked && status !== 401 && restartLink(remedy ?? Object.fromEntries(DROPPED.map((name) => [name, null])), "Start afresh");
  const title = TITLES[status] ?? (asked ? "The request was refused" : "Something went wrong");
  return blank(title, message, h("div.actions", h("button", { onclick: retry }, "Try again"), afresh), technicalNote(problem));
}
