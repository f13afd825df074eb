// The masthead: which model, and which of its pages.

import { capital } from "./format.js";
import { token } from "./key.js";
import { label } from "./node/question.js";
import { read, visit, watch } from "./state.js";
import { labelName } from "./ui/classes.js";
import { link, select } from "./ui/controls.js";
import { h } from "./ui/dom.js";

/** The `card`, its `views` and the `version`'s badge are left out until the model called `name` has been found. */
export function navigation(names, name, scope, card, views = [], version) {
  const chooser = h(
    "select",
    { "aria-label": "Model", "data-key": "model", onchange: () => visit({ model: chooser.value }) },
    [...new Set([...names, name])].map((each) => h("option", { value: each, selected: each === name }, each)),
  );
  const labels = (card?.labels ?? []).map((each) => [each, labelName(card, each)]);
  const outputs = labels.length > 1 && select(scope, "label", card.task === "value" ? "Value" : "Label", labels, () => label(card));
  const tabs = views.map((view, place) => link({ view: place ? view : null }, capital(view)));
  watch(
    scope,
    () => Math.max(views.indexOf(read("view")), 0),
    (shown) => tabs.forEach((tab, place) => (tab.ariaCurrent = place === shown ? "page" : null)),
  );
  return [
    h("div.chooser", !token() && chooser, outputs, version, card?.synthetic && h("span.badge.warn", "Synthetic data")),
    h("nav.tabs", { "aria-label": "Pages" }, tabs, !token() && h("a", { href: "docs" }, "API")),
  ];
}
