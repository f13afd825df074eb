// Building elements. A string always becomes a text node, so nothing from the data is ever read as markup.

const isAttributes = (value) => value?.constructor === Object;
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(create, selector, children) {
  const [name, ...classes] = selector.split(".");
  const [tag, id] = name.split("#");
  const element = create(tag);
  element.classList.add(...classes);
  const attributes = isAttributes(children[0]) ? children.shift() : {};
  for (const [key, value] of Object.entries({ id, ...attributes })) {
    if (value === undefined || value === null || value === false) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  for (const child of present(children)) element.append(child);
  return element;
}

/** `h("tag#id.class", attributes?, ...children)`. An attribute may be an `onevent` or a `--custom-property`. */
export const h = (selector, ...children) => build((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) =>
  build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, children);

/**
 * Replace what `box` holds. The keyboard's focus passes to the control with the same `data-key`.
 * If the focused control is `data-steady` and in sight, the page scrolls so that it stays under the pointer.
 */
export function fill(box, ...children) {
  const focused = document.activeElement;
  const inside = box.contains(focused);
  const top = focused?.matches("[data-steady]") ? focused.getBoundingClientRect().top : -1;
  box.replaceChildren(...present(children));
  const twin = inside ? document.querySelector(`[data-key="${CSS.escape(focused.dataset.key ?? "")}"]`) : focused;
  if (inside && twin?.matches("details > :not(summary) *")) twin.closest("details").open = true;
  if (twin && box.isConnected && top >= 0 && top < innerHeight) scrollBy(0, twin.getBoundingClientRect().top - top);
  if (inside) (twin ?? box.closest("[tabindex]"))?.focus({ preventScroll: !twin?.matches("[data-steady]") });
}

/** Say something to those who use a screen reader. */
export function announce(text) {
  document.getElementById("announcer").textContent = text;
}
