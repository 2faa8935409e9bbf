// Requests to the public API. Addresses are relative, so a proxy may serve it under a prefix.

import { account } from "./account.js";

const PATIENCE_MS = 60_000;

/** Fires `unreachable` when a request gets no answer, `unauthorized` when the token is refused. */
export const connection = new EventTarget();

export class ApiError extends Error {
  /** `status` is 0 when there was no answer. */
  constructor(status, problem) {
    super(problem.detail ?? `The server answered ${status}.`);
    this.status = status;
    this.problem = problem;
  }

  /** Whether the same request could succeed later. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

/** A template tag that escapes each value as one path segment. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** "?a=1&b=2", leaving out empty values and repeating lists. */
export function queryString(query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().filter(Boolean).map((value) => [name, value]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** The successful response, or an ApiError. */
export async function send(method, address, { query, body, headers, token, signal } = {}) {
  if (token === undefined) await renewSignIn();
  // A header holds bytes, and a token may be any text.
  const bearer = String.fromCharCode(...new TextEncoder().encode(token ?? account.token ?? ""));
  let response;
  try {
    response = await fetch(address + queryString(query), {
      method,
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
      headers: {
        Authorization: `Bearer ${bearer}`,
        ...(body && { "Content-Type": "application/json" }),
        ...headers,
      },
    });
  } catch {
    if (!signal?.aborted) connection.dispatchEvent(new Event("unreachable"));
    throw new ApiError(0, { detail: "The server did not answer." });
  }
  if (response.ok) return response;
  if (response.status === 401 && token === undefined) connection.dispatchEvent(new Event("unauthorized"));
  throw new ApiError(response.status, await response.json().catch(() => ({})));
}

/** For the sign-in routes, which take no token. */
export async function postOpenly(address, body) {
  return (await send("POST", address, { body, token: "" })).json();
}

let renewing = null;

/** Waits for the new token only if the old one has expired. */
async function renewSignIn() {
  const due = () => Date.now() >= account.renewal?.dueAt;
  if (!due()) return;
  // One tab at a time: an issuer ends a sign-in whose refresh token is used twice.
  renewing ??= navigator.locks.request("midflight.renewal", async () => {
    if (!due()) return;
    const { token } = account.renewal;
    try {
      const renewed = await postOpenly("sign-in/token", { refresh_token: token });
      if (account.renewal?.token === token) account.keep(renewed);
    } catch (error) {
      if (error.passing) throw error;
      if (account.renewal?.token === token) account.keep({ token: account.token });
    }
  }).finally(() => (renewing = null));
  if (Date.now() >= account.renewal.expiresAt) await renewing;
  else renewing.catch(() => {});
}

async function call(method, route, options) {
  const response = await send(method, `v1${route}`, options);
  return response.status === 204 ? null : response.json();
}

export function newIdempotencyKey() {
  // crypto.randomUUID is missing on plain http, except on localhost.
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** Request → its key, until it succeeds. A refusal leaves a key unused. */
const inDoubt = new Map();

/** A POST that creates one thing, however often it is sent again after a lost answer. */
async function create(route, body) {
  const request = JSON.stringify([route, body]);
  if (!inDoubt.has(request)) inDoubt.set(request, newIdempotencyKey());
  const created = await call("POST", route, { body, headers: { "Idempotency-Key": inDoubt.get(request) } });
  inDoubt.delete(request);
  return created;
}

export const api = {
  create,
  get: (route, query) => call("GET", route, { query }),
  post: (route, body, options) => call("POST", route, { body, ...options }),
  patch: (route, body, options) => call("PATCH", route, { body, ...options }),
  delete: (route, options) => call("DELETE", route, options),
  /** Every item of a list that is known to be short. */
  async all(route) {
    const items = [];
    let after;
    do {
      const page = await this.get(route, { limit: 1000, after });
      items.push(...page.items);
      after = page.next;
    } while (after);
    return items;
  },
};
