// What a node holds: its text or its bag of words, with an answer's words marked, and its other features.

import { count, wordOf } from "../format.js";
import { readAll } from "../state.js";
import { foldable, name, section } from "../ui/content.js";
import { fill, h } from "../ui/dom.js";
import { valueFeatures, valueOf } from "./features.js";

/** Elements for the `title`, the `text` and the other `values`. `mark(shown)` strikes out the dropped words. */
export function contents(card, subject) {
  const title = h("span");
  const body = subject.text ? h("p.prose", { dir: "auto" }) : h("p.bag");
  const words = card.features.filter(({ name, word }) => word && subject.values.has(name)).map(({ name }) => name);

  function mark(shown) {
    const tags = new Map(readAll("lock").map((feature) => [feature, "span.locked"]));
    for (const { feature, after } of shown?.edits ?? []) if (after === 0) tags.set(feature, "del");
    if (subject.text) markText(subject, tags, title, body);
    else fill(body, words.map((name) => [h(tags.get(name) ?? "span", wordOf(name)), " "]));
  }
  title.append(subject.title);
  mark(null);

  const values = valueTable(card, subject);
  if (subject.text) return { title, mark, values, text: section("Abstract", key(), body, subject.footnote) };
  if (!words.length) return { title, mark, text: values };
  return { title, mark, values, text: section("Words", h("span.muted", count(words.length, "word")), body) };
}

const key = () => h("span.key", { "aria-hidden": "true" }, h("span.dropped", "to drop"), h("span.locked", "locked"));

/** A text that begins with the title has that part shown, and marked, as the heading. */
function markText(subject, tags, title, body) {
  // Spans count code points, where a JavaScript string counts UTF-16 units.
  const letters = [...subject.text];
  const places = [...tags]
    .flatMap(([feature, tag]) => (subject.spans.get(feature) ?? []).map(([start, end]) => ({ start, end, tag })))
    .sort((one, other) => one.start - other.start);

  function marked(from, to) {
    const cut = (start, end) => letters.slice(start, end).join("");
    const pieces = [];
    for (const { start, end, tag } of places.filter(({ start, end }) => start >= from && end <= to)) {
      pieces.push(cut(from, start), h(tag, cut(start, end)));
      from = end;
    }
    return [...pieces, cut(from, to)];
  }
  const titled = subject.text.startsWith(`${subject.title}\n`);
  const length = [...subject.title].length;
  if (titled) fill(title, marked(0, length));
  fill(body, marked(titled ? length + 1 : 0, letters.length));
}

function valueTable(card, { values, assumed }) {
  const remark = (tone, text, title) => [" ", h(`span.badge.${tone}`, { title }, text)];
  const rows = valueFeatures(card).map((feature) =>
    h(
      "div",
      h("dt", name(feature.label), feature.fixed && remark("plain", "fixed", "No answer changes this")),
      h("dd", valueOf(feature, values.has(feature.name) ? values.get(feature.name) : 0), assumed?.has(feature.name) && remark("warn", "assumed", "It was left blank")),
    ),
  );
  return rows.length > 0 && section("Features", null, foldable("dl.values", rows, 14, "values"));
}
