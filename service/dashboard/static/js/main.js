// Finds the model that the URL names, and shows one of its pages.

import { get } from "./api.js";
import { graphPage } from "./dynamic/page.js";
import { quoted } from "./export.js";
import { token } from "./key.js";
import { modelPage } from "./model.js";
import { navigation } from "./navigation.js";
import { auditPage } from "./node/audit.js";
import { draftPage } from "./node/draft.js";
import { nodePage } from "./node/page.js";
import { label } from "./node/question.js";
import { FOREVER, read, settle } from "./state.js";
import { fill, h } from "./ui/dom.js";
import { blank, live } from "./ui/live.js";

const PAGES = {
  node: new Map([["explain", nodePage], ["draft", draftPage], ["audit", auditPage], ["model", modelPage]]),
  dynamic: new Map([["explain", graphPage], ["model", modelPage]]),
};
const POLL_MS = 2000;

/** The pages that the service can fill for this model. */
function pagesOf(card) {
  const pages = new Map(PAGES[card.kind]);
  if (card.kind !== "node") return pages;
  if (card.subject !== "node") return new Map([["explain", elsewhere]]);
  if (!card.features.length || !card.classifiers.some(({ drafts }) => drafts)) pages.delete("draft");
  if (!card.features.length || card.task === "value") pages.delete("audit");
  if (token()) for (const name of ["audit", "model"]) pages.delete(name);
  return pages;
}

const elsewhere = (card) =>
  blank(`${card.model} scores ${card.subject}s`, "This page explains nodes. Ask about this model through the API or the client.");

async function app(_, scope) {
  const { models, problems, loading, store } = await get("models", { brief: true }, scope);
  if (!models.length) {
    setTimeout(start, POLL_MS);
    return noModels(problems, loading, store);
  }
  const wanted = () => read("model") || models[0].name;
  // A bundle that cannot be served is offered too: choosing it shows the reason.
  const names = [...models.map(({ name }) => name), ...loading, ...problems.map(({ model }) => model)];

  return live(scope, wanted, async (name, signal) => {
    const navigate = (card, views) =>
      fill(document.getElementById("navigation"), navigation(names, name, card, views, signal));
    navigate(null, []);
    const card = await get(`models/${encodeURIComponent(name)}`, {}, signal);
    // Submissions replace a version within seconds, so an author's page asks for the name.
    if (token()) card.model = card.name;
    const pages = pagesOf(card);
    settle({ model: name });
    navigate(card, [...pages.keys()]);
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

fill(document.getElementById("app"), blank("Loading…", "The server may still be loading its models."));
start();
