// The page's state. It lives in the URL's fragment, so a view can be shared and a draft stays out of logs.

// A revised draft is still the same subject, and keeps its target and locks.
const SUBJECT = ["view", "node"];
const QUESTION = [...SUBJECT, "draft", "classifier", "target", "method", "w", "lock"];
/** Each of these is forgotten when something that it depends on changes. */
const DEPENDS_ON = {
  page: ["q", "class", "snapshot"],
  links: SUBJECT,
  target: SUBJECT,
  lock: SUBJECT,
  answer: QUESTION,
  off: [...QUESTION, "answer"],
};

const changes = new EventTarget();
const notify = () => changes.dispatchEvent(new Event("change"));
const current = () => new URLSearchParams(location.hash.slice(1));
addEventListener("hashchange", notify);

export const read = (name) => current().get(name) ?? undefined;
export const readAll = (name) => current().getAll(name);

/** A number within the bounds, or undefined if the URL holds none. */
export function readNumber(name, low, high) {
  const value = Number.parseFloat(read(name));
  return Number.isNaN(value) ? undefined : Math.min(Math.max(value, low), high);
}

/** A whole number from 0, which is also the default. */
export const readIndex = (name, highest = 1e9) => Math.floor(readNumber(name, 0, highest) ?? 0);

/** The fragment after `patch`, in which a list gives several values and null gives none. */
export function hrefWith(patch) {
  const [before, after] = [current(), current()];
  for (const [name, values] of Object.entries(patch)) {
    after.delete(name);
    for (const value of [values ?? []].flat()) after.append(name, value);
  }
  const changed = (name) => JSON.stringify(before.getAll(name)) !== JSON.stringify(after.getAll(name));
  for (const [name, causes] of Object.entries(DEPENDS_ON)) {
    if (causes.some(changed)) after.delete(name);
  }
  return `#${after}`;
}

/** Change the state in place. */
export function update(patch) {
  history.replaceState(null, "", hrefWith(patch));
  notify();
}

/** Change the state as a step that Back undoes. */
export function visit(patch) {
  history.pushState(null, "", hrefWith(patch));
  notify();
}

/** Put `value` into the list called `name`, or take it out. */
export function include(name, value, included) {
  const others = readAll(name).filter((other) => other !== value);
  update({ [name]: included ? [...others, value] : others });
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
