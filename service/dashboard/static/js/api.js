// Calls to the service. This file and key.js are all that a page needs in order to talk to it.

import { askForKey, storedKey, token } from "./key.js";

/** A refusal by the service. `status` is 0 if no reply came. `remedy` is a patch of the state that avoids it. */
export class Problem extends Error {
  constructor(status, detail, remedy, code) {
    super(detail);
    Object.assign(this, { status, remedy, code });
  }
}

/** Routes are relative to the page, so that it also works under a proxy's path prefix. */
export const address = (route) => new URL(route, document.baseURI);

export function get(route, parameters, signal) {
  const url = address(route);
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value ?? "");
  return send(url, { signal });
}

/** `form` is how to read the reply: "json" or "blob". */
export function post(route, body, signal, form) {
  const headers = { "Content-Type": "application/json" };
  return send(address(route), { method: "POST", headers, body: JSON.stringify(body), signal }, form);
}

async function send(url, request, form = "json") {
  const key = storedKey();
  const headers = { ...request.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(url, { ...request, headers }).catch(() => {
    throw new Problem(0, "The server did not answer. Check that it is still running.");
  });
  if (response.status === 401 && !token()) {
    await askForKey(key);
    return send(url, request, form);
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({})); // A proxy's errors are not JSON.
    const detail = problem.detail ?? `The server replied with status ${response.status}.`;
    throw new Problem(response.status, detail, problem.code === "unknown_model" ? { model: null } : null, problem.code);
  }
  const reply = await response[form]();
  request.signal.throwIfAborted();
  return reply;
}
