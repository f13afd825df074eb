// Numbers and names as the page words them.

const LOCALE = "en";

export const whole = (value) => value.toLocaleString(LOCALE);
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const milliseconds = (ms) => (ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`);

/** A probability, which is never rounded to a certainty. */
export function percent(share) {
  if (share > 0.999) return ">99.9%";
  return share < 0.001 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

function digits(value, options) {
  if (typeof value === "string") return value;
  return value.toLocaleString(LOCALE, { useGrouping: "min2", signDisplay: "negative", ...options }).replace("-", "−");
}

/** A feature's value in full, since a rounded one might not give the same prediction. */
export const exact = (value) => digits(value, { maximumSignificantDigits: 15 });

/** A feature's value to four digits, or to as many decimals as `like` has if that says more. */
export function rounded(value, like = 0) {
  const decimals = exact(like).split(".")[1]?.length ?? 0;
  return digits(value, {
    maximumSignificantDigits: 4,
    maximumFractionDigits: Math.min(decimals, 20),
    roundingPriority: "morePrecision",
  });
}

/** What a model classifies. */
export function nounOf(card) {
  if (card.kind === "dynamic") return "graph";
  return card.reads_text ? "paper" : "node";
}

export const titleOf = (card, node) => node.title || `${capital(nounOf(card))} ${node.node_id}`;

/** A word that is also a column's name has a prefix, which its text lacks. */
export const wordOf = (feature) => feature.replace(/^word:/, "");
