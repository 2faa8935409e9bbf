// Signing in by OpenID Connect, with PKCE. The page goes to the issuer and comes back with a code.

import { account } from "./account.js";
import { postOpenly, send } from "./http.js";

const ATTEMPT = "midflight.sign-in";

function base64url(bytes) {
  const text = btoa(String.fromCharCode(...new Uint8Array(bytes)));
  return text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)));
const redirectUri = () => location.origin + location.pathname;

/** The issuer's address, or null if the cluster takes only its own tokens. */
export async function findIssuer() {
  return (await (await send("GET", "sign-in", { token: "" })).json()).issuer;
}

export async function goToIssuer() {
  if (!isSecureContext) throw new Error("Signing in needs the console to be served over HTTPS.");
  const attempt = { state: randomText(), verifier: randomText(), page: location.hash };
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const request = { redirect_uri: redirectUri(), state: attempt.state, code_challenge: base64url(digest) };
  const { url } = await postOpenly("sign-in/start", request);
  sessionStorage.setItem(ATTEMPT, JSON.stringify(attempt));
  location.assign(url);
}

/** Completes a sign-in, if the issuer has just sent the browser back. */
export async function returnFromIssuer() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT));
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", location.pathname + (attempt?.page ?? ""));
  if (answer.get("state") !== attempt?.state) throw new Error("That sign-in was not started in this tab.");
  if (!answer.has("code")) {
    throw new Error(`The issuer refused the sign-in: ${answer.get("error_description") ?? answer.get("error")}.`);
  }
  const grant = { code: answer.get("code"), code_verifier: attempt.verifier, redirect_uri: redirectUri() };
  account.signIn(await postOpenly("sign-in/token", grant));
}

/** Forgets the token, and asks the issuer to stop renewing it. */
export async function signOut() {
  const renewal = account.forgetAll();
  // This browser is signed out whether or not the issuer hears of it.
  if (renewal) await postOpenly("sign-in/revoke", { refresh_token: renewal.token }).catch(() => {});
}
