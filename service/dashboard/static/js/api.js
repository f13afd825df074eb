// Calls to the service. This file and key.js are all that a page needs in order to talk to it.

import { askForKey, storedKey, token } from "./key.js";

/** How long after the server's own time limit its reply may still come. */
const GRACE_MS = 5000;
const UNREACHED = "The server did not answer. Check that it is still running.";

let deadlineMs = 30_000;

/** Wait for replies as long as this server says that a request may take. */
export const allow = (milliseconds) => (deadlineMs = milliseconds ?? deadlineMs);

/**
 * A refusal by the service. `status` is 0 if no reply came. `remedy` is a patch of the state that avoids it.
 * The `message` is for people, and `technical` is what it stands in for, which may name the API's fields.
 */
export class Problem extends Error {
  constructor(status, message, { remedy, code, technical } = {}) {
    super(message);
    Object.assign(this, { status, remedy, code, technical });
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
  const { response, reply } = await exchange(url, { ...request, headers }, form);
  request.signal.throwIfAborted();
  if (response.ok) return reply;
  // An audit goes on in the background, and each request waits for it up to the time limit.
  if (reply?.code === "in_progress") return send(url, request, form);
  if (response.status === 401 && !token()) {
    await askForKey(key);
    return send(url, request, form);
  }
  const gateway = response.status >= 502 && response.status <= 504;
  const unexplained = `${gateway ? "The server did not answer its proxy" : "The request failed"} (status ${response.status}). Try again shortly.`;
  throw new Problem(response.status, reply?.plain ?? reply?.detail ?? unexplained, { code: reply?.code, technical: reply?.plain && reply.detail });
}

/** One round trip, which is given up once the server's time limit has passed. */
async function exchange(url, request, form) {
  const [late, patience] = [new AbortController(), deadlineMs + GRACE_MS];
  const timer = setTimeout(() => late.abort(), patience);
  try {
    const response = await fetch(url, { ...request, signal: AbortSignal.any([request.signal, late.signal]) });
    // A proxy's errors are not JSON.
    return { response, reply: await (response.ok ? response[form]() : response.json().catch(() => null)) };
  } catch {
    throw new Problem(0, late.signal.aborted ? `The server has not answered in ${Math.round(patience / 1000)} seconds. It may be stuck.` : UNREACHED);
  } finally {
    clearTimeout(timer);
  }
}
