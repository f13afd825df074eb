// Taking an answer away: as JSON, as CSV, as the command that asks for it, or as a letter.

import { address } from "./api.js";
import { storedKey, token } from "./key.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";

/** `request` is a `[route, body]`. `rows` are the objects that the CSV lists, under `columns`. Any `letter` opens one. */
export function exportBar({ request, reply, columns, rows, letter }) {
  const name = `counterfactual-${reply.model}-${reply.node_id ?? reply.graph_id ?? reply.pair?.join("-") ?? "draft"}`.replace(/[^\w@-]+/g, "_");
  // Changes that are not enough must not pass for advice once they have left the page.
  const table = () => csv([[...columns, "valid"], ...rows.map((row) => [...columns.map((column) => row[column]), reply.valid])]);
  const shown = h("div.command");

  const button = (picture, label, onclick) => h("button.quiet", { onclick }, icon(picture), label);
  const forPrograms = [
    button("download", "JSON", () => save(`${name}.json`, "application/json", JSON.stringify(reply, null, 2))),
    button("download", "CSV", () => save(`${name}.csv`, "text/csv", table())),
    button("terminal", "Copy as curl", () => copyInto(shown, curl(...request), "command")),
  ];
  return h("div.export", !token() && forPrograms, letter && button("print", "Letter", letter), shown);
}

/** Copy `text` to the clipboard, and show it in the element `shown`. */
export async function copyInto(shown, text, noun) {
  // Browsers offer the clipboard only on HTTPS and on localhost.
  const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
  const outcome = copied ? "Copied to the clipboard." : `Select the ${noun} to copy it.`;
  fill(shown, h("pre", { tabindex: 0 }, text), h("p.muted", { role: "status" }, outcome));
}

/** The first character tells spreadsheets that the file is UTF-8. */
const csv = (rows) => `\ufeff${rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("")}`;

/** A spreadsheet runs text that begins like a formula, even in quotes, unless an apostrophe comes first. */
function cell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^(?=[\s=+\-@＝＋－＠])/, "'").replaceAll('"', '""')}"`;
}

/** As one word of a shell. */
export const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** The command names the key's variable, so that it can be passed on without the key. */
function curl(route, query) {
  return [
    `curl ${quoted(address(route).href)}`,
    "-H 'Content-Type: application/json'",
    ...(storedKey() ? ['-H "Authorization: Bearer $COUNTERFLOW_API_KEY"'] : []),
    `-d ${quoted(JSON.stringify(query))}`,
  ].join(" \\\n  ");
}

function save(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
