// Finds the model that the URL names, and shows one of its pages.

import { get } from "./api.js";
import { graphPage } from "./dynamic/page.js";
import { modelPage } from "./model.js";
import { navigation } from "./navigation.js";
import { draftPage } from "./node/draft.js";
import { nodePage } from "./node/page.js";
import { read, update } from "./state.js";
import { fill, h } from "./ui/dom.js";
import { blank, live } from "./ui/live.js";

const PAGES = {
  node: new Map([["explain", nodePage], ["draft", draftPage], ["model", modelPage]]),
  dynamic: new Map([["explain", graphPage], ["model", modelPage]]),
};

async function app(_, scope) {
  const { models, problems } = await get("models", {}, scope);
  if (!models.length) return noModels(problems);
  const wanted = () => read("model") || models[0].name;
  // A bundle that cannot be served is offered too: choosing it shows the reason.
  const names = [...models.map(({ name }) => name), ...problems.map(({ model }) => model)];

  return live(scope, wanted, async (name, signal) => {
    const navigate = (card, views) =>
      fill(document.getElementById("navigation"), navigation(names, name, card, views, signal));
    navigate(null, []);
    const listed = models.find((card) => card.name === name);
    const card = listed ?? (await get(`models/${encodeURIComponent(name)}`, {}, signal));
    const pages = PAGES[card.kind];
    update({ model: name });
    navigate(card, [...pages.keys()]);
    return live(signal, () => read("view"), (view, signal) => (pages.get(view) ?? pages.get("explain"))(card, signal));
  });
}

function noModels(problems) {
  return blank(
    "No model is being served",
    ["Train one with ", h("code", "counterflow train papers --name papers"), ", then reload this page."],
    problems.map(({ model, detail }) => h("p.notice.bad", `${model}: ${detail}`)),
  );
}

fill(document.getElementById("app"), live(new AbortController().signal, () => null, app));
