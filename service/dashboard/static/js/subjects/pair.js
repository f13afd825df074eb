// The page of a model of pairs: a source, the targets that it ranks, and why one stands where it does.

import { get } from "../api.js";
import { chosenItem, itemList, withBrowser } from "../browser.js";
import { count, titleOf, whole } from "../format.js";
import { degreeOf } from "../node/links.js";
import { searchNodes } from "../node/page.js";
import { asking, goalKind, top } from "../node/question.js";
import { read, readIndex, settle, visit } from "../state.js";
import { heading, section } from "../ui/content.js";
import { pager, searchBox } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { blank, live } from "../ui/live.js";
import { subjectView } from "./view.js";

const PAGE = 10;

export function pairPage(card, scope) {
  const search = (parameters, signal) => searchNodes(card, { ...parameters, sources: true }, signal);
  return withBrowser(card, scope, {
    key: "node",
    hint: "Search by title or id",
    search,
    first: async (signal) => settle({ node: (await search({ model: card.model, limit: 1 }, signal)).items[0].id }),
    show: (id, signal) => showSource(card, id, signal),
  });
}

async function showSource(card, source, scope) {
  const node = await get("node", { model: card.model, node_id: source, limit: 0 }, scope);
  const rank = (parameters, signal) => get("ranking", { model: card.model, label: asking(card).label, source, ...parameters }, signal);

  /** The last of the top, which is the nearest to leaving it. */
  async function first(signal) {
    const last = (await rank({ limit: Math.min(top(), PAGE) }, signal)).targets.at(-1);
    return last ? settle({ to: last.node_id }) : blank("Nothing to rank", "It is linked to every target already.");
  }
  async function show(target, signal) {
    const other = await get("node", { model: card.model, node_id: target, limit: 0 }, signal);
    const named = h("h2.pair-title", h("bdi", title), " → ", h("bdi", titleOf(card, other)));
    return h("div.stack", named, subjectView(card, { pair: [source, other.node_id] }, signal));
  }
  const [title, pair] = [titleOf(card, node), chosenItem(scope, { key: "to", first, show })];
  return h("div.stack", heading(title, title, degreeOf(card, node.degree)), targetList(card, rank, scope), pair);
}

/** Choosing a target asks what would take it across the edge of the top, unless another kind of goal was chosen. */
function targetList(card, rank, scope) {
  const ranking = () => ["in", "out"].includes(goalKind(card));
  const patchOf = (target) => ({ to: target.node_id, ...(ranking() && { goal: target.rank <= top() ? "out" : "in" }) });
  let latest;

  async function openLoneMatch() {
    const { total, targets } = await latest.catch(() => ({})); // The list shows the failure.
    if (total === 1 && targets.length) visit(patchOf(targets[0]));
  }
  const results = live(scope, () => [{ q: read("find"), offset: PAGE * readIndex("targets") }, top(), ranking()], async ([query], signal) => {
    latest = rank({ ...query, limit: PAGE }, signal);
    const { total, targets } = await latest;
    if (!total) return h("p.muted", "No target matches. Those that it is linked to have no rank, and are not listed.");
    const items = targets.map((each) => ({ id: each.node_id, title: titleOf(card, each), note: each.rank && `Rank ${whole(each.rank)}`, patch: patchOf(each) }));
    return [itemList(card, "to", items, signal), pager("targets", PAGE, total, count(total, "target"))];
  });
  results.classList.add("own");
  return section("Targets", searchBox(scope, "find", "Search the targets", openLoneMatch), results);
}
