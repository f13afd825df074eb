// The one answer on show: a search's reply, or the server's reply to a proposal of the changes that are ticked.
// Every panel and export is derived from it, so that none can contradict another.

import { post } from "../api.js";
import { readAll, readIndex } from "../state.js";
import { featureOf } from "./features.js";
import { linkChange, linkEdit } from "./links.js";

/** Which part of a reply the state picks. */
export const selection = () => ({ place: readIndex("answer"), off: readAll("off") });

/** The changes of features and links in an answer for the node `own`, each with a `key`, a `kind` and a `label`. */
export function editsOf(card, { changes, link_changes = [] }, own) {
  const ofFeature = (change) => {
    const { word, label } = featureOf(card, change.feature);
    const kind = !word || (change.before !== 0 && change.after !== 0) ? "change" : change.before === 0 ? "add" : "drop";
    return { ...change, key: change.feature, kind, label };
  };
  return [...changes.map(ofFeature), ...link_changes.map((link) => linkEdit(link, own))];
}

/**
 * Resolves to:
 * - `answer`, a reply of the server's, and the `request` that it answers.
 * - `letter`, the request for its letter.
 * - `edits`, those of the answer, which are ticked, and `offered`, which also has those that are not.
 *   An edit is `needed` if the server added it to the proposal, to obey a rule between features.
 * - `partial`, if any edit was unticked.
 */
export async function shownOf(card, query, reply, { place, off } = { place: 0, off: [] }, signal) {
  place = Math.min(place, reply.alternatives.length);
  const found = editsOf(card, reply.alternatives[place - 1] ?? reply, reply.node_id);
  const chosen = found.filter(({ key }) => !off.includes(key));
  const partial = chosen.length < found.length;
  const [search, proposal] = [{ ...query, alternatives: undefined }, proposing(query, chosen)];
  const request = partial || place ? proposal : search;
  const answer = request === proposal ? await post("counterfactual", proposal, signal) : { ...reply, alternatives: [] };
  const edits = editsOf(card, answer, answer.node_id).map((edit) => ({ ...edit, needed: !chosen.some(({ key }) => key === edit.key) }));
  // A key keeps its first place and takes its last value, so no row moves when another is unticked.
  const offered = [...new Map([...found, ...edits].map((edit) => [edit.key, edit])).values()];
  // A second search might end elsewhere, so a letter names its changes. Only a search can say that there are none.
  const letter = answer.status === "not_found" ? request : proposal;
  return { answer, request, letter, place, offered, edits, partial };
}

/** The same question, with `edits` to be judged in place of a search. */
function proposing({ alternatives, constraints, ...question }, edits) {
  const features = Object.fromEntries(edits.filter(({ action }) => !action).map(({ feature, after }) => [feature, after]));
  const link_changes = edits.filter(({ action }) => action).map(linkChange);
  return { ...question, constraints: constraints?.immutable && { immutable: constraints.immutable }, proposal: { features, link_changes } };
}
