// The decision in its context: what counts most against the target, and similar nodes that get it.

import { capital, points, titleOf } from "../format.js";
import { token } from "../key.js";
import { className } from "../ui/classes.js";
import { bar, name, section } from "../ui/content.js";
import { link } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { live } from "../ui/live.js";
import { featureOf, valueOf } from "./features.js";

const EXAMPLES = 5;

const hasContext = (card) => card.subject === "node" && card.task !== "value" && card.features.length > 0;

/**
 * The fields that have a search bring the context along. An author may not see other nodes.
 * A request of its own would put advice that nobody was given into the server's answer log.
 */
export const contextFields = (card) => hasContext(card) && { reasons: true, examples: token() ? 0 : EXAMPLES };

/** Both panels, for the answer that is `onShow`. */
export function contextPanels(card, onShow, scope) {
  if (!hasContext(card)) return null;
  const panels = live(scope, () => onShow.get()?.context, (context) => context && [reasons(card, context), examples(card, context)]);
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
