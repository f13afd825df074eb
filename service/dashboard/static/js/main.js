// Finds the model that the URL names, and shows one of its pages.

import { allow, get, Problem } from "./api.js";
import { graphPage } from "./dynamic/page.js";
import { quoted } from "./export.js";
import { token } from "./key.js";
import { modelPage } from "./model.js";
import { navigation } from "./navigation.js";
import { auditPage } from "./node/audit.js";
import { authorPage } from "./node/author.js";
import { draftPage } from "./node/draft.js";
import { nodePage } from "./node/page.js";
import { label } from "./node/question.js";
import { FOREVER, nameOf, read, restarts, settle } from "./state.js";
import { wholeGraphPage } from "./subjects/graph.js";
import { pairPage } from "./subjects/pair.js";
import { fill, h } from "./ui/dom.js";
import { blank, live } from "./ui/live.js";
import { followVersion } from "./version.js";

const POLL_MS = 2000;

/** The pages that the service can fill for this model, by their names. */
function pagesOf(card) {
  if (card.kind === "dynamic") return { explain: graphPage, model: modelPage };
  if (card.subject !== "node") return { explain: card.subject === "pair" ? pairPage : wholeGraphPage, model: modelPage };
  const draft = card.features.length > 0 && card.classifiers.some(({ drafts }) => drafts) && { draft: draftPage };
  if (token()) return { explain: authorPage, ...draft };
  const audit = card.features.length > 0 && card.task !== "value" && { audit: auditPage };
  return { explain: nodePage, ...draft, ...audit, model: modelPage };
}

/** The card of NAME or NAME@VERSION. If there is none, the way out is that name's current version, if it has one. */
async function cardOf(model, signal) {
  try {
    // A dynamic model's card has no noun.
    return { noun: "graph", plural: "graphs", ...(await get(`models/${encodeURIComponent(model)}`, {}, signal)) };
  } catch (error) {
    if (error.code !== "unknown_model") throw error;
    throw new Problem(error.status, error.message, { remedy: { model: model === nameOf(model) ? null : nameOf(model) } });
  }
}

async function app(_, scope) {
  const { models, problems, loading, store, deadline_ms } = await get("models", { brief: true }, scope);
  allow(deadline_ms);
  if (!models.length) {
    setTimeout(start, POLL_MS);
    return noModels(problems, loading, store);
  }
  const wanted = () => [read("model") || models[0].name, restarts.get()];
  // A bundle that cannot be served is offered too: choosing it shows the reason.
  const names = [...models.map(({ name }) => name), ...loading, ...problems.map(({ model }) => model)];

  return live(scope, wanted, async ([model], signal) => {
    const navigate = (...rest) => fill(document.getElementById("navigation"), navigation(names, model, signal, ...rest));
    navigate();
    const card = await cardOf(model, signal);
    // Submissions replace a version within seconds, so an author's page asks for the name.
    if (token()) card.model = card.name;
    const pages = new Map(Object.entries(pagesOf(card)));
    settle({ model, view: pages.has(read("view")) ? read("view") : null });
    navigate(card, [...pages.keys()], followVersion(card, signal));
    // A page is about one of a model's labels or values, which it finds on its card.
    const shown = () => [read("view"), label(card)];
    return live(signal, shown, ([view, label], signal) => (pages.get(view) ?? pages.get("explain"))({ ...card, label }, signal));
  });
}

function noModels(problems, loading, store) {
  const faults = problems.map(({ model, detail }) => h("p.notice.bad", `${model}: ${detail}`));
  if (loading.length) return blank("Loading…", `The server is loading ${loading.join(", ")}. This page will follow.`, faults);
  if (!store) return blank("No model can be served", "This page will follow once that is mended.", faults);
  const command = h("code", `counterflow train papers --name papers --store ${quoted(store)}`);
  return blank("No model is being served", ["Train one with ", command, ", and this page will follow."]);
}

/** An unchanged notice is left alone, so that its command can be selected. */
async function start() {
  const box = document.getElementById("app");
  const content = await app(null, FOREVER).catch(() => live(FOREVER, () => null, app));
  if (!content.isEqualNode(box.firstChild)) fill(box, content);
}

// Paper cannot be unfolded, so nothing stays folded while the page is printed.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("main details:not([open])");
  folded.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)), { once: true });
});

fill(document.getElementById("app"), blank("Loading…", "The server may still be loading its models."));
start();
