// A pair or a whole graph beside its answer, which is also drawn before and after.

import { drawings, legend } from "../drawing/graph.js";
import { answerCard } from "../node/answer.js";
import { comparison } from "../node/compare.js";
import { predictionCard } from "../node/prediction.js";
import { questionForm } from "../node/question-form.js";
import { asking } from "../node/question.js";
import { columns } from "../node/workspace.js";
import { cell } from "../state.js";
import { section } from "../ui/content.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";

const ACTIONS = { add: "add", remove: "remove", set: "reweight" };
/** More names than this would hide the drawing. */
const MOST_NAMED = 40;

/** `request` has the fields that name the subject. */
export function subjectView(card, request, scope) {
  const [base, onShow] = [() => ({ ...asking(card), ...request }), cell(null)];
  const drawn = live(scope, () => onShow.get()?.answer, (answer) => answer && figures(answer));
  const rest = [questionForm(card, scope), predictionCard(card, base, scope)];
  return h("div.stack", columns(answerCard(card, {}, base, onShow, scope), rest), drawn, comparison(card, onShow, scope));
}

function figures({ outline: { nodes, links, directed, feature, whole }, pair, changes, link_changes }) {
  const places = new Map(nodes.map(({ node_id }, place) => [node_id, place]));
  const ends = (...ids) => ids.map((id) => places.get(id)).sort((one, other) => (directed ? 0 : one - other));
  const edits = link_changes
    .filter(({ source, target }) => places.has(source) && places.has(target))
    .map(({ source, target, action }) => ({ u: ends(source, target)[0], v: ends(source, target)[1], action: ACTIONS[action] }));
  const edited = (action) => edits.filter((edit) => edit.action === action).map(({ u, v }) => [u, v]);
  const before = links.map((link) => ends(...link));
  const after = [...before.filter((link) => !edited("remove").some((removed) => String(removed) === String(link))), ...edited("add")];
  const [original, counterfactual] = [before, after].map((edges) => ({ graph: { n: nodes.length, edges } }));
  const categories = new Map(changes.filter((change) => change.feature === feature).map(({ node_id, after }) => [node_id, after]));

  function nameOf(place, changed) {
    const { node_id, title, category } = nodes[place];
    return title || (category === null ? node_id : `${node_id} ${(changed && categories.get(node_id)) || category}`);
  }
  const marked = [...(pair ?? []), ...changes.map(({ node_id }) => node_id)].filter((id) => places.has(id)).map((id) => places.get(id));
  const named = nodes.length <= MOST_NAMED ? [...places.values()] : [];
  const drawn = drawings({ original, counterfactual, edits }, nameOf, { marked, named, directed });
  const shown = ["Before", "After"].map((title, place) => h("figure", h("figcaption", h("h3", title)), drawn[place]));
  return section("Before and after", !whole && h("span.muted", "Only a part is shown"), h("div.stack", h("div.figures", shown), legend({ original, counterfactual, edits })));
}
