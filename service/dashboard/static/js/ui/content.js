// The pieces that pages are made of.

import { whole } from "../format.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** A page's heading. It also names the browser's tab `name`. */
export function heading(name, title, ...notes) {
  document.title = `${name} · Counterflow`;
  return h("header.heading", h("h1", { dir: "auto" }, title), h("p.notes", notes.filter(Boolean).map((note) => h("span", note))));
}

export const section = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), content);

/** A stretch of a track that runs from 0 to 1. */
export const bar = (from, to, kind) =>
  h("span.bar", h("span", { class: kind, "--from": Math.min(from, to), "--length": Math.abs(to - from) }));

export const facts = (entries) =>
  h("dl.facts", Object.entries(entries).map(([name, value]) => h("div", h("dt", name), h("dd", value))));

export function table(headings, rows) {
  const head = h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, text))));
  const row = ([first, ...rest]) => h("tr", h("th", { scope: "row" }, first), rest.map((cell) => h("td", cell)));
  return h("div.scrolls", h("table", head, h("tbody", rows.map(row))));
}

/** A list whose rows after the first `most` are folded away. */
export function foldable(selector, rows, most) {
  if (rows.length <= most + 2) return h(selector, rows);
  const rest = h("details", h("summary", `${whole(rows.length - most)} more`), h(selector, rows.slice(most)));
  return [h(selector, rows.slice(0, most)), rest];
}

/** `tone` is "good", "warn" or "bad". */
export const badge = (tone, text) => h(`span.badge.${tone}`, icon(tone === "good" ? "check" : "warning"), text);

export const caveat = (card) =>
  card.caveat && h("p.notice.warn", icon("warning"), h("span", h("strong", "Read with care. "), card.caveat));

/** What stands under every answer. */
export const disclaimer = (card, text) =>
  h("p.disclaimer", icon("info"), h("span", text, card.synthetic && " The data is synthetic."));
