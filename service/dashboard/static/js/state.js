// The page's state. It lives in the URL's fragment, so a view can be shared and a draft stays out of logs.

const SUBJECT = ["model", "view", "node", "draft"];
const QUESTION = [...SUBJECT, "classifier", "label", "target", "min", "max", "method", "sturdy", "w", "lock", "keep", "costs", "topic"];
/**
 * Each of these is forgotten when something that it depends on changes. All else is kept, even for another
 * model, so whoever reads a name checks it against the card.
 */
const DEPENDS_ON = {
  ...Object.fromEntries(["node", "graph", "q", "class", "snapshot"].map((name) => [name, ["model"]])),
  page: ["model", "q", "class", "snapshot", "classifier"],
  links: SUBJECT,
  without: SUBJECT,
  size: ["model", "classifier"],
  min: ["model", "label"],
  max: ["model", "label"],
  keep: ["model", "node"],
  answer: QUESTION,
  off: [...QUESTION, "answer"],
};

const changes = new EventTarget();
const notify = () => changes.dispatchEvent(new Event("change"));
const current = () => new URLSearchParams(location.hash.slice(1));
addEventListener("hashchange", notify);

export const read = (name) => current().get(name) ?? undefined;
export const readAll = (name) => current().getAll(name);

/** The value that is one of `known`, if any. The others are those of other models. */
export const readOne = (name, known) => readAll(name).find((value) => known.includes(value));

/** The patch after which `readOne` gives `value`. */
export const choiceOf = (name, known, value) => ({ [name]: [value, ...readAll(name).filter((other) => !known.includes(other))] });

/** A number within the bounds, or undefined if the URL holds none. */
export function readNumber(name, low, high) {
  const value = Number.parseFloat(read(name));
  return Number.isNaN(value) ? undefined : Math.min(Math.max(value, low), high);
}

/** A whole number from 0, which is also the default. */
export const readIndex = (name, highest = 1e9) => Math.floor(readNumber(name, 0, highest) ?? 0);

/** The fragment after `patch`, in which a list gives several values and null gives none. */
export function hrefWith(patch, dependencies = DEPENDS_ON) {
  const [before, after] = [current(), current()];
  for (const [name, values] of Object.entries(patch)) {
    after.delete(name);
    for (const value of [values ?? []].flat()) after.append(name, value);
  }
  const changed = (name) => JSON.stringify(before.getAll(name)) !== JSON.stringify(after.getAll(name));
  for (const [name, causes] of Object.entries(dependencies)) {
    if (causes.some(changed)) after.delete(name);
  }
  return `#${after}`;
}

/** Write down a default that is in force already. That is no step, and nothing is forgotten. */
export function settle(patch) {
  history.replaceState(history.state, "", hrefWith(patch, {}));
  notify();
}

/** Change the state as a step that Back undoes. */
export function visit(patch) {
  if (hrefWith(patch) !== hrefWith({})) history.pushState(null, "", hrefWith(patch));
  notify();
}

/** The same for a slider or a search, whose changes in a row are one step. */
export function adjust(name, value) {
  history[history.state === name ? "replaceState" : "pushState"](name, "", hrefWith({ [name]: value }));
  notify();
}

/** Put `value` into the list called `name`, or take it out. */
export function include(name, value, included) {
  const others = readAll(name).filter((other) => other !== value);
  visit({ [name]: included ? [...others, value] : others });
}

/**
 * Call `run(select(), signal)` now and whenever that value changes, until `scope` is aborted.
 * Each call aborts the signal of the one before, and with it that call's requests and its own watchers.
 */
export function watch(scope, select, run) {
  let seen = null;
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
