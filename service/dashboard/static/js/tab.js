// What is kept until the tab is closed. A frame may be denied storage, and then keeps it until it is reloaded.

function storage() {
  try {
    return sessionStorage;
  } catch {
    const kept = new Map();
    return { getItem: (key) => kept.get(key) ?? null, setItem: (key, text) => kept.set(key, text), removeItem: (key) => kept.delete(key) };
  }
}

const kept = storage();
const named = (key) => `counterflow:${JSON.stringify(key)}`;

/** `key` is any JSON value. The text is undefined if none was kept. */
export const recall = (key) => kept.getItem(named(key)) ?? undefined;

export const keep = (key, text) => (text === undefined ? kept.removeItem(named(key)) : kept.setItem(named(key), text));
