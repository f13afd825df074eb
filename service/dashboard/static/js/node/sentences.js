// What each sentence of a text is worth to the model.

import { post } from "../api.js";
import { points, rounded } from "../format.js";
import { token } from "../key.js";
import { read, watch } from "../state.js";
import { className, labelName } from "../ui/classes.js";
import { bar, section } from "../ui/content.js";
import { opener } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { target } from "./question.js";
import { key, marked, marks, spansOf } from "./text.js";

/** A gain that is shown as 0.0 points. */
const NOTHING = 0.0005;

/** It is always open for an author. */
export function sentencePanel(card, { base, onShow }, scope) {
  return live(scope, () => Boolean(token() || read("sentences")), (open, signal) => {
    const list = open && live(signal, () => [base(), target(card)], async ([query, wanted], signal) => {
      const reply = await post("classify", { ...query, sentences: true }, signal);
      return worths(card, reply, wanted ?? reply.predicted_class, onShow, signal);
    });
    return section("What each sentence is worth", token() ? key() : opener("sentences", "Show the sentences"), list);
  });
}

/** `name` is the class whose probability is meant, or null for a value. */
function worths(card, reply, name, onShow, scope) {
  if (!reply.sentences.length) return h("p.muted", "The text is empty.");
  const score = ({ value, probabilities }) => (name === null ? value : probabilities[name]);
  const gains = reply.sentences.map(({ without }) => score(reply) - score(without));
  const most = Math.max(...gains.map(Math.abs)) || 1;
  const rows = reply.sentences.map(({ text }, place) => {
    const [gain, words, spans] = [gains[place], h("span", { dir: "auto" }), spansOf(card, text)];
    // Green and red are for a class that someone wants.
    const tone = name !== target(card) || Math.abs(gain) < NOTHING ? "" : gain > 0 ? ".good" : ".bad";
    watch(scope, () => marks(onShow), (tags) => fill(words, marked(text, spans, tags)));
    return h("li", words, h(`span.worth${tone}`, h("b.number", name === null ? rounded(gain) : points(gain)), bar(0.5, 0.5 + gain / most / 2)));
  });
  const what = name === null ? `the predicted ${labelName(card, card.label)}` : `the chance of “${className(card, name)}”, in percentage points`;
  return [h("ol.sentences", rows), h("p.footnote", `What each adds to ${what}: the text with it, less the text without it. The model reads words and not meaning, so a sentence whose words all stand elsewhere too is worth nothing.`)];
}
