// Requests that more than one page makes.

import { api, path } from "./http.js";

/** Queues a turn or, given the id of the running one, steers that. */
export function sendPrompt(sessionId, prompt, key, runningTurn) {
  const route = runningTurn ? path`/sessions/${sessionId}/turns/${runningTurn}/steer` : path`/sessions/${sessionId}/turns`;
  return api.post(route, { prompt }, { headers: { "Idempotency-Key": key } });
}

/** With `sessionId`, the models that this session's key can use. */
export function modelsOf(provider, sessionId) {
  return api.get(path`/providers/${provider}/models`, { limit: 1000, session_id: sessionId });
}

/** The provider of that name, or one that supports nothing if the operator has removed it. */
export function providerAmong(providers, name) {
  return providers.find((provider) => provider.name === name) ?? { name, keys: {}, permission_modes: [] };
}

/** The options of a choice of provider. */
export function providerOptions(providers) {
  return providers.map(({ name, available }) => [name, available ? name : `${name} (no worker can run it)`]);
}
