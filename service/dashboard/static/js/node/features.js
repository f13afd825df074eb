// A model's features in its profile's words: labels, units, and yes or no.

import { rounded, towards, wordOf } from "../format.js";

const indexes = new WeakMap();

/** The card's entry and the profile's in one, with a `label` and whether it is `fixed`. Undefined if there is none. */
export function featureOf(card, name) {
  if (!indexes.has(card)) {
    const [profile, immutable] = [new Map(Object.entries(card.profile?.features ?? {})), new Set([...card.immutable, ...(card.protected ?? [])])];
    const merged = card.features.map((feature) => {
      const own = profile.get(feature.name);
      const label = own?.label ?? (feature.word ? wordOf(feature.name) : feature.name);
      return { ...feature, ...own, label, fixed: immutable.has(feature.name) || own?.direction === "none" };
    });
    indexes.set(card, new Map(merged.map((feature) => [feature.name, feature])));
  }
  return indexes.get(card).get(name);
}

/** Those that are no words. */
export const valueFeatures = (card) => card.features.filter(({ word }) => !word).map(({ name }) => featureOf(card, name));

export const isFlag = ({ kind, word }) => kind === "binary" && !word;

/** A value to be reached `from` another is rounded away from that, so that rounding never falls short. */
export function valueOf(feature, value, from) {
  if (value === null) return "Not given";
  if (typeof value === "string") return value;
  if (isFlag(feature) && (value === 0 || value === 1)) return value ? "Yes" : "No";
  const digits = from == null ? rounded(value) : towards(from, value);
  return feature.unit ? `${digits}\u00a0${feature.unit}` : digits;
}

/** Whether over half of the features are words. */
export const mostlyWords = (card) => 2 * card.features.filter(({ word }) => word).length > card.features.length;
