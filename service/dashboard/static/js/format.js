// Numbers and names as the page words them.

const LOCALE = "en";

export const whole = (value) => value.toLocaleString(LOCALE);
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const share = (value) => `${(100 * value).toFixed(1)}%`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const milliseconds = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

/** A probability, which is rounded down, and never to a certainty. */
export function percent(share) {
  if (share > 0.999) return ">99.9%";
  return share < 0.001 ? "<0.1%" : `${(Math.floor(1000 * share + 1e-9) / 10).toFixed(1)}%`;
}

/** A difference of two probabilities, in signed percentage points. */
export const points = (change) => digits(100 * change, { minimumFractionDigits: 1, maximumFractionDigits: 1, signDisplay: "exceptZero" });

/** `after` less `before`, without the noise that subtracting binary fractions leaves. */
export function difference(before, after) {
  const decimals = 13 - Math.floor(Math.log10(Math.max(Math.abs(before), Math.abs(after)) || 1));
  return Number((after - before).toFixed(Math.min(Math.max(decimals, 0), 100)));
}

function digits(value, options) {
  if (typeof value === "string") return value;
  return value.toLocaleString(LOCALE, { useGrouping: "min2", signDisplay: "negative", ...options }).replace("-", "−");
}

export const exact = (value) => digits(value, { maximumSignificantDigits: 15 });

const significant = (most) => ({ maximumSignificantDigits: most, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

/** To four digits, or to a whole number if that says more. */
export const rounded = (value) => digits(value, significant(4));

/** The same, with enough digits to stay on its side of each of the `limits`. */
export function beside(value, limits) {
  const crosses = (near) => limits.some((limit) => near < limit !== value < limit || near > limit !== value > limit);
  let most = 4;
  while (most < 15 && crosses(Number(value.toPrecision(most)))) most++;
  return digits(value, significant(most));
}

/** The same, but rounded away from `from`, and with enough digits to show a small step. */
export function towards(from, value) {
  const needed = Math.ceil(Math.log10(Math.abs(value / (value - from)))) + 1;
  // A 32-bit float has seven digits, and the rest is noise.
  const clean = Number.isInteger(value) ? value : Number(value.toPrecision(7));
  return digits(clean, { ...significant(Math.min(Math.max(needed || 0, 4), 15)), roundingMode: value > from ? "ceil" : "floor" });
}

export const date = (when) => new Date(when).toLocaleDateString("en-GB", { dateStyle: "long" });

/** Such as "3 applicants": a number of the model's nodes or graphs. */
export const several = (card, number) => `${whole(number)} ${number === 1 ? card.noun : card.plural}`;

/** A node of a typed graph has its type in its id. */
export const titleOf = (card, { title, node_id }) => title || (card.node_type ? node_id : `${capital(card.noun)} ${node_id}`);

/** A word that is also a column's name has a prefix, which its text lacks. */
export const wordOf = (feature) => feature.replace(/^word:/, "");
