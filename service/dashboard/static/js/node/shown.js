// The one answer on show: a reply, or one of its alternatives, with only the changes that are ticked.
// Every panel and export is derived from it, so that none can contradict another.

import { post } from "../api.js";
import { readAll, readIndex } from "../state.js";
import { featureOf } from "./features.js";

/** Which part of a reply the state picks. */
export const selection = () => ({ place: readIndex("answer"), off: readAll("off") });

/** An answer's changes of features and links, each with a `key`, a `kind` and a `label`. */
export function editsOf(card, { changes, link_changes = [] }) {
  const ofFeature = (change) => {
    const { word, label } = featureOf(card, change.feature);
    const kind = !word || (change.before !== 0 && change.after !== 0) ? "change" : change.before === 0 ? "add" : "drop";
    return { ...change, key: change.feature, kind, label };
  };
  const ofLink = (link) => ({ ...link, key: `↔${link.target}`, kind: link.action === "add" ? "link" : "unlink", label: linkLabel(link) });
  return [...changes.map(ofFeature), ...link_changes.map(ofLink)];
}

const linkLabel = ({ target, target_title }) => target_title || `Node ${target}`;

/**
 * Resolves to:
 * - `answer`, in the form of a reply, and `request`, the `[route, body]` that gives its outcome again.
 * - `offered`, all the edits of the alternative at `place`, and `edits`, those that are ticked.
 * - `holds`, if the model then gives the target; `enough`, if it would with all; and `already`, if it did before.
 * - `asked`, the chance of survival that was asked for.
 */
export async function shownOf(card, base, query, reply, { place, off } = { place: 0, off: [] }, signal) {
  place = Math.min(place, reply.alternatives.length);
  const whole = { ...reply, ...reply.alternatives[place - 1], alternatives: [], ...(place && { w_achieved: null, detail: null }) };
  const offered = editsOf(card, whole);
  const edits = offered.filter(({ key }) => !off.includes(key));
  const partial = edits.length < offered.length;
  const kept = (list = [], skip = 0) => list.filter((_, index) => edits.includes(offered[skip + index]));
  const [changes, link_changes] = [kept(whole.changes), kept(whole.link_changes, whole.changes.length)];
  const edited = {
    ...base,
    features: Object.fromEntries(changes.map(({ feature, after }) => [feature, after])),
    ...(link_changes.length && { link_changes }),
  };
  const answer = partial ? await tried({ ...whole, changes, link_changes }, edited, signal) : whole;
  return {
    answer,
    request: partial || place ? ["classify", edited] : ["counterfactual", { ...query, alternatives: undefined }],
    place,
    offered,
    edits,
    partial,
    holds: answer.counterfactual.predicted_class === reply.target_class,
    enough: whole.counterfactual.predicted_class === reply.target_class,
    already: reply.original.predicted_class === reply.target_class,
    asked: query.min_survival,
  };
}

/** Put a part of an answer to the model. A search that may change nothing also gives its plausibility and survival. */
async function tried(part, edited, signal) {
  const { target_class, method, changes, link_changes } = part;
  const trial = await post("counterfactual", { ...edited, target_class, method, constraints: { max_changes: 0 } }, signal);
  const valid = trial.original.predicted_class === target_class;
  const sizes = changes.map(({ delta }) => Math.abs(delta ?? 1));
  return {
    ...part,
    valid,
    status: valid ? "found" : "not_found",
    detail: null,
    w_achieved: null,
    counterfactual: trial.original,
    warnings: [...part.warnings.filter(({ code }) => code !== "broken_rule"), ...trial.warnings.filter(({ code }) => code === "broken_rule")],
    summary: {
      ...trial.summary,
      changed: changes.length,
      links_changed: link_changes.length,
      l1: sizes.reduce((sum, size) => sum + size, 0),
      l2: Math.hypot(...sizes),
      effort: null,
      minimal: false,
    },
  };
}
