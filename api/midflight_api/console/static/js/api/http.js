// Requests to the public API. Addresses are relative, so a proxy may serve it under a prefix.

import { plainComplaint, plainText } from "../lib/wording.js";
import { account, randomId } from "./account.js";

const PATIENCE_MS = 60_000;

/**
 * Fires `unreachable` when a request gets no answer, `back` when the server answers again, and
 * `unauthorized` when the token is refused.
 */
export const connection = new EventTarget();

export class ApiError extends Error {
  /** `status` is 0 when there was no answer. */
  constructor(status, problem) {
    const detail = problem.detail ?? `The server could not answer (error ${status}).`;
    super(problem.code === "invalid_request" ? plainComplaint(detail) : plainText(detail));
    this.status = status;
    this.problem = problem;
  }

  /** Whether the same request could succeed later. */
  get passing() {
    return this.status === 0 || this.status >= 500;
  }
}

const unanswered = () => new ApiError(0, { detail: "The server did not answer." });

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
  const isJson = body && !(body instanceof Blob);
  let response;
  try {
    response = await fetch(address + queryString(query), {
      method,
      body: isJson ? JSON.stringify(body) : body,
      cache: "no-store",
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
      headers: {
        Authorization: `Bearer ${bearer}`,
        ...(isJson && { "Content-Type": "application/json" }),
        ...headers,
      },
    });
  } catch {
    if (!signal?.aborted) connection.dispatchEvent(new Event("unreachable"));
    throw unanswered();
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
      if (account.renewal?.token === token) account.renew(renewed);
    } catch (error) {
      if (error.passing) throw error;
      if (account.renewal?.token === token) account.renew({ token: account.token });
    }
  }).finally(() => (renewing = null));
  if (Date.now() >= account.renewal.expiresAt) await renewing;
  else renewing.catch(() => {});
}

async function call(method, route, options) {
  const response = await send(method, `v1${route}`, options);
  return response.status === 204 ? null : response.json().catch(() => Promise.reject(unanswered()));
}

// crypto.randomUUID is missing on plain http, except on localhost.
export const newIdempotencyKey = randomId;

/** Request → its key, until it succeeds. A refusal leaves a key unused. */
const inDoubt = new Map();

/**
 * A request that acts once, however often it is sent again after a lost answer. Given the
 * form's draft, that holds after a reload too, until the draft is cleared, which success does.
 */
async function once(method, route, body, { query, headers }, kept) {
  const request = JSON.stringify([route, body, query, headers]);
  const earlier = kept ? kept.attempt?.request === request && kept.attempt.key : inDoubt.get(request);
  const key = earlier || newIdempotencyKey();
  if (kept) kept.update({ attempt: { request, key } });
  else inDoubt.set(request, key);
  const reply = await call(method, route, { body, query, headers: { ...headers, "Idempotency-Key": key } });
  inDoubt.delete(request);
  kept?.clear();
  return reply;
}

export const api = {
  once,
  create: (route, body, kept) => once("POST", route, body, {}, kept),
  get: (route, query) => call("GET", route, { query }),
  post: (route, body, options) => call("POST", route, { body, ...options }),
  patch: (route, body, options) => call("PATCH", route, { body, ...options }),
  put: (route, body, options) => call("PUT", route, { body, ...options }),
  delete: (route, options) => call("DELETE", route, options),
  /** Every item of a list that is known to be short. */
  async all(route, query) {
    const items = [];
    let after;
    do {
      const page = await this.get(route, { ...query, limit: 1000, after });
      items.push(...page.items);
      after = page.next;
    } while (after);
    return items;
  },
};
