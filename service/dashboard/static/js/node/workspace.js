// One node, draft, pair or graph, beside the answer to what would change the model's decision on it.

import { token } from "../key.js";
import { cell } from "../state.js";
import { heading } from "../ui/content.js";
import { h } from "../ui/dom.js";
import { answerCard } from "./answer.js";
import { comparison } from "./compare.js";
import { contextPanels } from "./context.js";
import { cuts } from "./links.js";
import { neighbourhood } from "./neighbours.js";
import { predictionCard } from "./prediction.js";
import { questionForm } from "./question-form.js";
import { asking, classifier } from "./question.js";
import { sentencePanel } from "./sentences.js";
import { revisionOf, textPanel } from "./text.js";
import { valueTable } from "./values.js";

/** Two columns. On a phone they are one: `lead`, then `rest`, then `after`. */
export const columns = (lead, rest, after) => h("div.columns", h("div.stack.lead", lead), h("div.stack.rest", rest), h("div.stack.after", after));

/**
 * `subject` has the `request` fields that name it, a `title`, `notes`, its `text` with each word's `spans`, its features'
 * `values`, its `degree`, and `around(parameters, signal)`, which resolves to a page of `neighbours` and its `links` with them.
 */
export function workspace(card, subject, scope) {
  const [revision, onShow] = [revisionOf(card, subject), cell(null)];

  /** Whom every panel is about: the subject, with its revised text and without the links that were cut. */
  function base(removals = classifier(card).link_edits ? cuts() : []) {
    const link_changes = [...(subject.request.link_changes ?? []), ...removals];
    return { ...asking(card), ...subject.request, text: revision.get(), link_changes: link_changes.length ? link_changes : undefined };
  }
  const { title, panel: text } = textPanel(card, subject, { base, revision, onShow }, scope);
  const answer = answerCard(card, subject, base, onShow, scope);
  const question = questionForm(card, scope);
  const sentences = subject.text && card.reads_text && sentencePanel(card, { base, onShow }, scope);
  const context = contextPanels(card, onShow, scope);
  const values = valueTable(card, subject, scope);
  const top = heading(subject.title, title, ...subject.notes);

  // An author's stored text is an editor, which shows the prediction itself.
  if (token() && sentences && !subject.request.draft) return h("div.stack", top, columns(text, [answer, question, values], [sentences, context]));
  const rest = [question, predictionCard(card, base, scope), text, sentences, values];
  if (token()) return h("div.stack", top, columns(answer, rest, context));
  return h("div.stack", top, columns(answer, [rest, neighbourhood(card, subject, base, onShow, scope)], context), comparison(card, onShow, scope));
}
