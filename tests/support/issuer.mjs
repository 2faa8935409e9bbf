// oidc-provider on loopback. Its arguments are the port, a JSON file of keys and people, and the
// library's path. The people are read again at each use, so a test can change them.

import { readFileSync } from "node:fs";
import { createServer } from "node:http";

const [port, path, library] = process.argv.slice(2);
const { default: Provider } = await import(library);
const read = () => JSON.parse(readFileSync(path));
const person = (subject) => read().people[subject];
const lifetime = (_, token) => person(token.accountId ?? token.available.sub).seconds ?? 600;

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: read().keys },
  cookies: { keys: ["for tests"] },
  clients: [
    {
      client_id: "midflight",
      application_type: "native",
      token_endpoint_auth_method: "none",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: ["http://127.0.0.1/", "http://127.0.0.1/callback"],
    },
  ],
  claims: { email: ["email"], profile: ["groups"] },
  conformIdTokenClaims: false,
  clockTolerance: 0,
  ttl: { AccessToken: lifetime, IdToken: lifetime },
  findAccount: (_, sub) => person(sub) && { accountId: sub, claims: () => ({ ...person(sub), sub }) },
  extraTokenClaims: (_, { accountId }) => person(accountId),
  features: {
    devInteractions: { enabled: false },
    revocation: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, audience) => ({ audience, scope: "", accessTokenFormat: "jwt" }),
    },
  },
});

// The library's own pages load a font from the internet.
async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = new URL(request.url, provider.issuer).searchParams.get("subject");
  if (!accountId) {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form><input name="subject" aria-label="Account"></form>');
  }
  if (!person(accountId)) {
    const refusal = { error: "access_denied", error_description: "no such account" };
    return provider.interactionFinished(request, response, refusal);
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

provider.on("server_error", (_, error) => console.error(error));
const serve = provider.callback();
createServer((request, response) => {
  console.log("request", request.url.split("?")[0]);
  (request.url.startsWith("/interaction/") ? interact : serve)(request, response);
}).listen(port, "127.0.0.1");
