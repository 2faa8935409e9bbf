// Requests that more than one page makes.

import { api, path } from "./http.js";

export function sendPrompt(sessionId, prompt, key) {
  return api.post(path`/sessions/${sessionId}/turns`, { prompt }, { headers: { "Idempotency-Key": key } });
}

/** With `sessionId`, the models that this session's key can use. */
export function modelsOf(provider, sessionId) {
  return api.get(path`/providers/${provider}/models`, { limit: 1000, session_id: sessionId });
}

/** The provider of that name, or one that supports nothing if the operator has removed it. */
export async function providerNamed(name) {
  const providers = await api.all("/providers");
  return providers.find((provider) => provider.name === name) ?? { name, keys: {}, permission_modes: [] };
}
