// The side list: search, filter and page through a model's nodes or graphs.

import { count, nounOf } from "./format.js";
import { adjust, read, readIndex, settle, watch } from "./state.js";
import { className, classOf, glyph, predictionOf } from "./ui/classes.js";
import { link, pager, select, throttled } from "./ui/controls.js";
import { h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { blank, live } from "./ui/live.js";

const PAGE = 20;

/**
 * A list beside `main`, which shows the item that the state's `key` names. Without one, `first(signal)` gives an id.
 *
 * `search(parameters, signal)` resolves to `{total, items}`, each item an `id`, `title`, `note` and
 * the service's prediction for it. `filters` are further controls, whose values `parameters()` reads.
 */
export function withBrowser(card, scope, { key, hint, search, first, show, filters, parameters }) {
  const noun = nounOf(card);
  const byClass = card.task !== "labels" && card.task !== "value";
  const main = h("main", { tabindex: -1 });
  const opener = h("button.opener", { "aria-expanded": "false" }, icon("search"), `Choose a ${noun}`);
  opener.onclick = () => (opener.ariaExpanded = opener.ariaExpanded !== "true");

  function chosen() {
    opener.ariaExpanded = false;
    main.focus({ preventScroll: true });
  }
  const wanted = () => ({
    q: read("q"),
    predicted_class: byClass ? read("class") : undefined,
    offset: PAGE * readIndex("page"),
    ...parameters(),
  });
  const results = live(scope, wanted, async (query, signal) => {
    const { total, items } = await search({ model: card.model, limit: PAGE, ...query }, signal);
    if (!total) return blank(`No ${noun} matches`, "Try fewer words, or another filter.");
    return [list(card, key, items, chosen, signal), pager("page", PAGE, total, count(total, noun))];
  });
  results.classList.add("results");

  main.append(
    live(scope, () => read(key), async (id, signal) => {
      if (id === undefined) return settle({ [key]: await first(signal) });
      scrollTo(0, 0);
      return show(id, signal);
    }),
  );
  const classes = [["", "All classes"], ...card.classes.map((name) => [name, className(card, name)])];
  const panel = h(
    "div.browser",
    h("div.filters", { role: "search" }, searchBox(hint, scope), byClass && select(scope, "class", "Predicted class", classes), filters),
    results,
  );
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip the list");
  return h("div.split", h("aside.side", { "aria-label": `All ${noun}s` }, opener, skip, panel), main);
}

function searchBox(hint, scope) {
  const input = h("input", { type: "search", placeholder: hint, "aria-label": hint, maxlength: 1000 });
  input.oninput = throttled(() => scope.aborted || adjust("q", input.value || null));
  watch(scope, () => read("q") ?? "", (q) => (input.value = q));
  return h("div.search", icon("search"), input);
}

function list(card, key, items, onclick, scope) {
  const links = items.map((item) =>
    link(
      { [key]: item.id },
      h("span.title", { dir: "auto" }, item.title),
      h("span.note", glyph(card, classOf(card, item)), h("span", `${predictionOf(card, item)} · ${item.note}`)),
    ),
  );
  watch(scope, () => read(key), (id) => links.forEach((each, place) => (each.ariaCurrent = items[place].id === id)));
  return h("ul.items", { onclick }, links.map((each) => h("li", each)));
}
