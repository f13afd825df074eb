// The one answer on show: a search's reply, or the server's reply to a proposal of the changes that are ticked.
// Every panel and export is derived from it, so that none can contradict another.

import { post } from "../api.js";
import { readAll, readIndex } from "../state.js";
import { featureOf } from "./features.js";
import { linkChange, linkEdit } from "./links.js";

/** Which part of a reply the state picks. */
export const selection = () => ({ place: readIndex("answer"), off: readAll("off") });

/** The changes of features and links in an answer to `reply`'s subject, each with a `key`, a `kind` and a `label`. */
function editsOf(card, { changes, link_changes = [] }, reply) {
  const ofFeature = (change) => {
    const { word, label, formula } = featureOf(card, change.feature);
    const kind = !word || (change.before !== 0 && change.after !== 0) ? "change" : change.before === 0 ? "add" : "drop";
    if (change.node_id === null) return { ...change, key: change.feature, kind, label, formula };
    return { ...change, key: JSON.stringify([change.node_id, change.feature]), kind, label: `${label} of node ${change.node_id}`, formula };
  };
  const own = reply.subject === "graph" ? undefined : (reply.pair?.[0] ?? reply.node_id);
  return [...changes.map(ofFeature), ...link_changes.map((link) => linkEdit(card, link, own))];
}

/**
 * Resolves to:
 * - `answer`, a reply of the server's, and the `request` that it answers.
 * - `question`, the search with the target and the survival that the server chose written in.
 * - `context`, the search's `reasons` and `examples`, which hold whatever is ticked.
 * - `letter`, the request for its letter.
 * - `edits`, those of the answer, which are ticked, and `offered`, which also has those that are not.
 *   An edit is `needed` if the server added it to the proposal, to obey a rule between features.
 */
export async function shownOf(card, query, reply, { place, off } = { place: 0, off: [] }, signal) {
  place = Math.min(place, reply.alternatives.length);
  const found = editsOf(card, reply.alternatives[place - 1] ?? reply, reply);
  const chosen = found.filter(({ key }) => !off.includes(key));
  const search = { ...query, alternatives: undefined };
  const level = search.sturdy_within && { sturdy_within: undefined, min_survival: reply.min_survival ?? 0 };
  const question = { ...search, target_class: reply.target_class ?? undefined, ...level };
  const proposal = proposing(question, chosen);
  const judged = chosen.length < found.length || place > 0;
  const answer = judged ? await post("counterfactual", proposal, signal) : { ...reply, alternatives: [], reasons: null, examples: null };
  const edits = editsOf(card, answer, answer).map((edit) => ({ ...edit, needed: !chosen.some(({ key }) => key === edit.key) }));
  // A key keeps its first place and takes its last value, so no row moves when another is unticked.
  const offered = [...new Map([...found, ...edits].map((edit) => [edit.key, edit])).values()];
  // A second search might end elsewhere, so a letter names its changes. Only a search can say that there are none.
  const letter = answer.status === "not_found" && !judged ? question : proposal;
  const { reasons, examples, original, target_class } = reply;
  const context = { reasons, examples, original, target_class };
  return { answer, request: judged ? proposal : search, question, context, letter, place, offered, edits };
}

/** The same question, with `edits` to be judged in place of a search. */
function proposing({ constraints, ...question }, edits) {
  const changes = edits.filter(({ action }) => !action);
  const valuesOf = (owner) => Object.fromEntries(changes.filter(({ node_id }) => node_id === owner).map(({ feature, after }) => [feature, after]));
  const others = changes.filter(({ node_id }) => node_id !== null).map(({ node_id }) => [node_id, valuesOf(node_id)]);
  const proposal = {
    features: valuesOf(null),
    other_features: others.length ? Object.fromEntries(others) : undefined,
    link_changes: edits.filter(({ action }) => action).map(linkChange),
  };
  return { ...question, constraints: constraints?.immutable && { immutable: constraints.immutable }, proposal };
}
