// Controls that are bound to the state: they show it, and they change it.

import { whole } from "../format.js";
import { adjust, FOREVER, hrefWith, read, readIndex, visit, watch } from "../state.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

// Safari allows 100 changes of the URL in 10 seconds.
const THROTTLE_MS = 110;
const PAUSE_MS = 200;

/** `act` at once, and then at intervals for as long as calls keep coming. The last call is never lost. */
export function throttled(act) {
  let resting = false;
  let owed = false;
  return function call() {
    owed = resting;
    if (resting) return;
    resting = true;
    act();
    setTimeout(() => {
      resting = false;
      if (owed) call();
    }, THROTTLE_MS);
  };
}

/** `act` once the calls have paused for a moment, as they do between typed words. */
export function debounced(act) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, PAUSE_MS);
  };
}

const patches = new WeakMap();

// Every link follows the state, so that one which is copied, or opened in a new tab, carries it.
watch(FOREVER, () => location.hash, () => {
  for (const anchor of document.querySelectorAll("a")) if (patches.has(anchor)) anchor.setAttribute("href", hrefWith(patches.get(anchor)));
});

/** Make `anchor` a link to the state after `patch`. */
export function linkTo(patch, anchor) {
  patches.set(anchor, patch);
  anchor.setAttribute("href", hrefWith(patch));
  anchor.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(patch);
  });
  return anchor;
}

export const link = (patch, ...content) => linkTo(patch, h("a", content));

export const field = (label, control) => h("label.field", h("span", label), control);

/** `options` are `[value, text]`. `chosen()` gives the value to show, and `patch(value)` what a choice changes. */
export function select(scope, name, label, options, chosen = () => read(name) ?? "", patch = (value) => ({ [name]: value || null })) {
  const element = h(
    "select",
    { "aria-label": label, "data-key": name, onchange: () => visit(patch(element.value)) },
    options.map(([value, text]) => h("option", { value }, text)),
  );
  watch(scope, chosen, (value) => (element.value = value));
  return element;
}

/** Radio buttons in a row. `options` are `[value, text, hint]`. */
export function segments(scope, name, label, options, chosen) {
  const radios = options.map(([value]) =>
    h("input", { type: "radio", name, value, "data-key": `${name}:${value}`, "data-steady": true, onchange: () => visit({ [name]: value }) }),
  );
  watch(scope, chosen, (value) => radios.forEach((radio) => (radio.checked = radio.value === value)));
  const labels = options.map(([, text, hint], place) => h("label", { title: hint }, radios[place], text));
  return h("div.segments", { role: "radiogroup", "aria-label": label }, labels);
}

/** A box that is ticked by default, and sets `name` to `off` when it is not. */
export function toggle(scope, name, off, label, chosen, disabled) {
  const box = h("input", { type: "checkbox", disabled, onchange: () => visit({ [name]: box.checked ? null : off }) });
  watch(scope, chosen, (on) => (box.checked = on));
  return h("label.switch", box, h("span", label));
}

/** The slider is disabled while `chosen()` is null. */
export function slider(scope, name, label, { min, max, step }, chosen, hint) {
  const input = h("input", { type: "range", min, max, step, "aria-label": label, "data-key": name });
  const shown = h("b.number");
  const send = throttled(() => scope.aborted || adjust(name, input.value));
  const display = () => {
    shown.textContent = input.disabled ? "not used" : input.valueAsNumber.toFixed(-Math.floor(Math.log10(step)));
    input.style.setProperty("--share", (input.value - min) / (max - min));
  };
  input.oninput = () => {
    display();
    send();
  };
  watch(scope, chosen, (value) => {
    input.disabled = value === null;
    input.value = value ?? min;
    display();
  });
  return h("label.field.slider", h("span", label, shown), input, h("small", hint));
}

/** A button that shows and hides a part of the page, by setting `name`. */
export function opener(name, label) {
  const open = read(name) !== undefined;
  return h("button", { "aria-expanded": String(open), "data-key": name, onclick: () => visit({ [name]: open ? null : 1 }) }, open ? "Hide" : label);
}

/** A search box that sets `name`. `onEnter` is called for the Enter key, once the state is up to date. */
export function searchBox(scope, name, hint, onEnter) {
  const input = h("input", { type: "search", placeholder: hint, "aria-label": hint, maxlength: 1000 });
  const send = () => scope.aborted || input.value === (read(name) ?? "") || adjust(name, input.value || null);
  input.oninput = throttled(send);
  input.onkeydown = ({ key }) => {
    if (key !== "Enter") return;
    send();
    onEnter();
  };
  watch(scope, () => read(name) ?? "", (q) => (input.value = q));
  return h("div.search", icon("search"), input);
}

/** Previous and next, around `text`. A button at the end of its way keeps the keyboard's focus. */
export function stepper(name, noun, place, places, text) {
  const button = (picture, label, to) => {
    const possible = to >= 0 && to < places;
    return h(
      "button.quiet.square",
      {
        "aria-label": `${label} ${noun}`,
        "aria-disabled": String(!possible),
        "data-key": `${name}:${picture}`,
        onclick: () => possible && visit({ [name]: to }),
      },
      icon(picture),
    );
  };
  return h("div.stepper", h("span", text), button("left", "Previous", Math.min(place, places) - 1), button("right", "Next", place + 1));
}

/** Steps through `total` things, `size` at a time. `all` names them. */
export function pager(name, size, total, all) {
  const page = readIndex(name);
  const [first, last] = [page * size + 1, Math.min((page + 1) * size, total)];
  const text = total <= size || first > total ? all : `${whole(first)}–${whole(last)} of ${all}`;
  return stepper(name, name === "page" ? "page" : name, page, Math.ceil(total / size), text);
}
