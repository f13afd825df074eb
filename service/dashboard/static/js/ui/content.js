// The pieces that pages are made of.

import { whole } from "../format.js";
import { h } from "./dom.js";
import { term } from "./glossary.js";
import { icon } from "./icons.js";

/** A page's heading. It also names the browser's tab `name`. */
export function heading(name, title, ...notes) {
  document.title = `${name} · Counterflow`;
  return h("header.heading", h("h1", { dir: "auto" }, title), h("p.notes", notes.filter(Boolean).map((note) => h("span", note))));
}

export const section = (title, aside, ...content) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", term(title)), aside), content);

/** A name from the data. A long one breaks after an underscore, a dot or a slash, or before a capital. */
export const name = (text) => h("bdi", text.split(/(?<=[_./])|(?<=\p{Ll})(?=\p{Lu})/u).map((part, place) => [place > 0 && h("wbr"), part]));

/** A stretch of a track that runs from 0 to 1. A `mark` stands `at` a place on it, and has a `title`. */
export const bar = (from, to, kind, mark) =>
  h(
    "span.bar",
    h("span", { class: kind, "--from": Math.min(from, to), "--length": Math.abs(to - from) }),
    mark && h("i", { "--at": mark.at, title: mark.title }),
  );

/** Those without a value are left out. */
export const facts = (entries) =>
  h("dl.facts", Object.entries(entries).map(([key, value]) => value && h("div", h("dt", term(key)), h("dd", value))));

export function table(headings, rows) {
  const head = h("thead", h("tr", headings.map((text) => h("th", { scope: "col" }, term(text)))));
  const row = ([first, ...rest]) => h("tr", h("th", { scope: "row" }, first), rest.map((cell) => h("td", cell)));
  return h("div.scrolls", { tabindex: 0 }, h("table", head, h("tbody", rows.map(row))));
}

const opened = new Set();

/** Whatever has the same `key` stays open, or shut, when it is drawn again. */
export function fold(key, summary, ...content) {
  const ontoggle = ({ target }) => opened[target.open ? "add" : "delete"](key);
  return h("details", { open: opened.has(key), ontoggle }, h("summary", { "data-key": `fold:${key}` }, summary), content);
}

/** A list whose rows after the first `most` are folded away. */
export function foldable(selector, rows, most, key = selector) {
  if (rows.length <= most + (opened.has(key) ? 0 : 2)) return h(selector, rows);
  return [h(selector, rows.slice(0, most)), fold(key, `${whole(rows.length - most)} more`, h(selector, rows.slice(most)))];
}

/** `tone` is "good", "plain", "warn" or "bad". */
export const badge = (tone, text) => h(`span.badge.${tone}`, icon(tone === "good" || tone === "plain" ? "check" : "warning"), text);

export const warning = (text) => text && h("p.notice.warn", icon("warning"), h("span", h("strong", "Read with care. "), text));

/** What stands under every answer. `model` is the NAME@VERSION that gave it. */
export const disclaimer = (card, text, model) =>
  h("p.disclaimer", icon("info"), h("span", text, card.synthetic && " The data is synthetic.", model && ` Model ${model}.`));
