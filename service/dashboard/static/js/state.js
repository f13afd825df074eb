// The page's state. It lives in the URL's fragment, so a view can be shared and stays out of logs.
// The fragment holds one screen's question: that of one page of one model. The tab keeps those of the others.

import { keep, recall } from "./tab.js";

const SUBJECT = ["node", "draft", "graph", "to"];
const GOAL = ["label", "target", "min", "max", "goal", "top"];
const QUESTION = [...SUBJECT, ...GOAL, "model", "classifier", "without", "method", "sturdy", "w", "lock", "keep", "add", "costs", "topic", "shape"];
/** Each of these is forgotten when something that it depends on changes, unless it is set in the same step. */
const DEPENDS_ON = {
  page: ["q", "class", "snapshot", "classifier"],
  to: ["node"],
  find: ["node"],
  goal: ["node"],
  keep: ["node"],
  targets: ["node", "find"],
  links: SUBJECT,
  without: SUBJECT,
  size: ["classifier"],
  min: ["label"],
  max: ["label"],
  answer: QUESTION,
  off: [...QUESTION, "answer"],
};

const NEVER = Symbol("No value has been seen");
const changes = new EventTarget();
const notify = () => changes.dispatchEvent(new Event("change"));
const current = () => new URLSearchParams(location.hash.slice(1));

/** NAME, of NAME or NAME@VERSION. */
export const nameOf = (model) => model?.split("@")[0];

const screenOf = (state) => ["screen", nameOf(state.get("model")), state.get("view")];

function moved() {
  if (read("model")) keep(screenOf(current()), String(patched(current(), { token: null })));
  notify();
}
addEventListener("hashchange", moved);

export const read = (name) => current().get(name) ?? undefined;
export const readAll = (name) => current().getAll(name);

/** The value, if it is one of those `known`. */
export const readOne = (name, known) => (known.includes(read(name)) ? read(name) : undefined);

/** A number within the bounds, or undefined if the URL holds none. */
export function readNumber(name, low, high) {
  const value = Number.parseFloat(read(name));
  return Number.isNaN(value) ? undefined : Math.min(Math.max(value, low), high);
}

/** A whole number from 0, which is also the default. */
export const readIndex = (name, highest = 1e9) => Math.floor(readNumber(name, 0, highest) ?? 0);

/** A copy of `state` after `patch`, in which a list gives several values and null gives none. */
function patched(state, patch) {
  const after = new URLSearchParams(state);
  for (const [name, values] of Object.entries(patch)) {
    after.delete(name);
    for (const value of [values ?? []].flat()) after.append(name, value);
  }
  return after;
}

/** The state of the screen that `patch` leads to, as it was left. Only the token and a model's label come along. */
function destination(patch) {
  const [here, there] = [current(), patched(current(), patch)];
  if (String(screenOf(here)) === String(screenOf(there))) return here;
  const sameModel = nameOf(here.get("model")) === nameOf(there.get("model"));
  const carried = ["model", "view", "token", ...(sameModel ? ["label"] : [])];
  return patched(recall(screenOf(there)) ?? "", Object.fromEntries(carried.map((name) => [name, there.get(name)])));
}

/** The fragment after `patch`. */
export function hrefWith(patch) {
  const before = destination(patch);
  const after = patched(before, patch);
  const changed = (name) => JSON.stringify(before.getAll(name)) !== JSON.stringify(after.getAll(name));
  for (const [name, causes] of Object.entries(DEPENDS_ON)) {
    if (!(name in patch) && causes.some(changed)) after.delete(name);
  }
  return `#${after}`;
}

/** The whole address of this very view, to give to someone else. It has `patch`, and no token. */
export const shareable = (patch) => new URL(`#${patched(current(), { ...patch, token: null })}`, location.href).href;

/** Write down a default that is in force already. That is no step, and nothing is forgotten. */
export function settle(patch) {
  history.replaceState(history.state, "", `#${patched(current(), patch)}`);
  moved();
}

/** Change the state as a step that Back undoes. */
export function visit(patch) {
  if (hrefWith(patch) !== hrefWith({})) history.pushState(null, "", hrefWith(patch));
  moved();
}

/** The same for a slider or a search, whose changes in a row are one step. */
export function adjust(name, value) {
  history[history.state === name ? "replaceState" : "pushState"](name, "", hrefWith({ [name]: value }));
  moved();
}

/** A value outside the address, such as the answer on show, which `watch` follows like the rest. */
export function cell(value) {
  function set(next) {
    value = next;
    notify();
  }
  return { get: () => value, set };
}

/** How often the model has been opened anew. */
export const restarts = cell(0);

/** `visit`, and look again for the version that is served. */
export function restart(patch) {
  history.pushState(null, "", hrefWith(patch));
  restarts.set(restarts.get() + 1);
}

/** Put `values`, one or a list, into the list called `name`, or take them out. */
export function include(name, values, included) {
  const given = [values].flat();
  const others = readAll(name).filter((other) => !given.includes(other));
  visit({ [name]: included ? [...others, ...given] : others });
}

/**
 * Call `run(select(), signal)` now and whenever that value changes, until `scope` is aborted.
 * Each call aborts the signal of the one before, and with it that call's requests and its own watchers.
 */
export function watch(scope, select, run) {
  let seen = NEVER;
  let latest;
  function check() {
    const value = select();
    const text = JSON.stringify(value);
    if (text === seen) return;
    seen = text;
    latest?.abort();
    latest = new AbortController();
    run(value, latest.signal);
  }
  if (scope.aborted) return;
  changes.addEventListener("change", check, { signal: scope });
  scope.addEventListener("abort", () => latest.abort());
  check();
}

export const FOREVER = new AbortController().signal;
