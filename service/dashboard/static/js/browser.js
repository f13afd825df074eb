// The side list: search, filter and page through a model's nodes or graphs.

import { several } from "./format.js";
import { read, readIndex, visit, watch } from "./state.js";
import { className, classOf, glyph, predictionOf } from "./ui/classes.js";
import { link, pager, searchBox, select } from "./ui/controls.js";
import { h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { blank, live } from "./ui/live.js";

const PAGE = 20;

/**
 * The item that the state's `key` names, as `show(id, signal)` gives it.
 * While it names none, `first(signal)` settles on one, or gives what stands in its place.
 */
export function chosenItem(scope, { key, first, show }) {
  return live(scope, () => read(key) ?? { target: read("target") }, (id, signal) => {
    if (typeof id !== "string") return first(signal);
    scrollTo(0, 0);
    return show(id, signal);
  });
}

/**
 * A list beside the `chosenItem`.
 *
 * `search(parameters, signal)` resolves to `{total, items}`, each item an `id`, `title`, `note` and
 * the service's prediction for it. `filters` are further controls, whose values `parameters()` reads.
 */
export function withBrowser(card, scope, { key, hint, search, first, show, filters, parameters }) {
  const byClass = card.task !== "labels" && card.task !== "value" && card.subject !== "pair";
  const main = h("main", { tabindex: -1 }, chosenItem(scope, { key, first, show }));
  const opener = h("button.opener", { "aria-expanded": "false" }, icon("search"), `Choose among the ${card.plural}`);
  opener.onclick = () => (opener.ariaExpanded = opener.ariaExpanded !== "true");
  let latest;

  function chosen() {
    opener.ariaExpanded = false;
    main.focus({ preventScroll: true });
  }
  async function openLoneMatch() {
    const { total, items } = await latest.catch(() => ({})); // The list shows the failure.
    if (total !== 1 || !items.length) return;
    visit({ [key]: items[0].id });
    chosen();
  }
  const wanted = () => ({
    q: read("q"),
    predicted_class: byClass ? read("class") : undefined,
    offset: PAGE * readIndex("page"),
    ...parameters?.(),
  });
  const results = live(scope, wanted, async (query, signal) => {
    latest = search({ model: card.model, limit: PAGE, ...query }, signal);
    const { total, items } = await latest;
    if (!total) return blank(`No ${card.noun} matches`, "Try fewer words, or another filter.");
    return [itemList(card, key, items, signal, chosen), pager("page", PAGE, total, several(card, total))];
  });
  results.classList.add("results");

  const classes = [["", "All classes"], ...card.classes.map((name) => [name, className(card, name)])];
  const controls = [searchBox(scope, "q", hint, openLoneMatch), byClass && select(scope, "class", "Predicted class", classes), filters];
  const panel = h("div.browser", h("div.filters", { role: "search" }, controls), results);
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip the list");
  return h("div.split", h("aside.side", { "aria-label": `All ${card.plural}` }, opener, skip, panel), main);
}

/** Links that each set `key` to an item's `id`, and make any further `patch` of the item's. */
export function itemList(card, key, items, scope, onclick) {
  const links = items.map((item) => {
    const [said, name] = [predictionOf(card, item), classOf(card, item)];
    const note = h("span.note", name && glyph(card, name), h("span", [said, item.note].filter(Boolean).join(" · ")));
    return link({ [key]: item.id, ...item.patch }, h("span.title", { dir: "auto" }, item.title), note);
  });
  watch(scope, () => read(key), (id) => links.forEach((each, place) => (each.ariaCurrent = items[place].id === id)));
  return h("ul.items", { onclick }, links.map((each) => h("li", each)));
}
