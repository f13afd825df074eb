// The decision in its context: what counts most against the target, and similar nodes that get it.

import { post } from "../api.js";
import { capital, points, titleOf } from "../format.js";
import { token } from "../key.js";
import { className } from "../ui/classes.js";
import { bar, name, section } from "../ui/content.js";
import { link } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { featureOf, valueOf } from "./features.js";

const EXAMPLES = 5;
/** The fields of a question that say whom it is about, and what they want. */
const ABOUT = ["model", "classifier", "label", "node_id", "draft", "text", "link_changes", "target_class"];

/** Both panels, for the answer that is `onShow`. An author may not see other nodes. */
export function contextPanels(card, onShow, scope) {
  const about = () => onShow.get() && Object.fromEntries(ABOUT.map((field) => [field, onShow.get().question[field]]));
  const panels = live(scope, about, async (query, signal) => {
    if (!query) return null;
    // An empty proposal takes no search.
    const reply = await post("counterfactual", { ...query, proposal: {}, min_survival: 0, reasons: true, examples: token() ? 0 : EXAMPLES }, signal);
    return [reasons(card, reply), examples(card, reply)];
  });
  panels.classList.add("stack");
  return panels;
}

function reasons(card, { reasons, original, target_class }) {
  const against = card.profile?.desired ?? target_class;
  if (original.predicted_class === against) return null;
  const wanted = `“${className(card, against)}”`;
  const row = (reason) => h("li", h("span", inWords(card, reason)), bar(0, reason.effect / reasons[0].effect), h("span.number", points(reason.effect)));
  const content = reasons.length
    ? [h("ol.bars.reasons", reasons.map(row)), h("p.footnote", `The percentage points that ${wanted} would gain if that alone were typical of the ${card.plural} that get it.`)]
    : h("p.muted", "No feature can be singled out.");
  return section("Main reasons", h("span.muted", `against ${wanted}`), content);
}

function inWords(card, { feature, value, typical }) {
  const own = featureOf(card, feature);
  if (own.word && !(value && typical)) return [value ? "Uses " : "Lacks ", h("b", name(own.label))];
  return [name(own.label), ": ", h("b", valueOf(own, value)), h("small.muted", `Typical: ${valueOf(own, typical)}`)];
}

function examples(card, { examples, target_class }) {
  if (!examples?.length) return null;
  const row = (node) =>
    h("li", link({ view: null, node: node.node_id }, titleOf(card, node)), node.label !== null && h("small.muted", `Labelled ${className(card, node.label)}`));
  return section(capital(`similar ${card.plural}`), h("span.muted", `to which the model says “${className(card, target_class)}”`), h("ol.examples", examples.map(row)));
}
