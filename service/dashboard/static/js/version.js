// The version on show, and a notice when the server has moved on to another.

import { get } from "./api.js";
import { token } from "./key.js";
import { read } from "./state.js";
import { fill, h } from "./ui/dom.js";
import { restartLink } from "./ui/live.js";

const POLL_MS = 10_000;

/** Gives the version's badge. An author's page always asks the current version, so only its badge follows. */
export function followVersion(card, scope) {
  const [badge, box] = [h("span.badge.plain.version"), document.getElementById("version")];
  let served = card.version;

  function show() {
    fill(badge, `Version ${token() ? served : card.version}`);
    const text = `Version ${served} of ${card.name} is being served. This page shows version ${card.version}.`;
    fill(box, !token() && served !== card.version && h("p.notice.warn", h("span", text), restartLink({ model: card.name }, `Open version ${served}`)));
  }
  async function check() {
    if (document.hidden) return;
    // A failure here changes nothing: the next question shows it.
    const { version = served } = await get(`models/${encodeURIComponent(card.name)}`, { brief: true }, scope).catch(() => ({}));
    if (version === served) return;
    served = version;
    show();
  }
  const timer = setInterval(check, POLL_MS);
  document.addEventListener("visibilitychange", check, { signal: scope });
  scope.addEventListener("abort", () => {
    clearInterval(timer);
    fill(box);
  });
  show();
  if (read("model") !== card.name) check();
  return badge;
}
