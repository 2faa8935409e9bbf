// The token that this tab holds, and what its owner may do.
//
// The browser keeps its latest sign-in, which new tabs take and all of its tabs renew. A tab
// stays with the one that it started with when another tab signs in as someone else.

const TOKEN = "midflight.token";
const RENEWAL = "midflight.renewal";
const SIGN_IN = "midflight.sign-in-id";
const OFFERED = "midflight.offered-token";
const RENEW_EARLY_MS = 30_000;

export const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

const hasLatest = () => sessionStorage.getItem(SIGN_IN) === localStorage.getItem(SIGN_IN);

export const account = {
  name: null,
  role: null,
  get token() {
    // Signing out in any tab signs out every tab.
    if (!localStorage.getItem(SIGN_IN)) return null;
    return (hasLatest() ? localStorage : sessionStorage).getItem(TOKEN);
  },
  /** The token of a link, until the server has judged it. */
  get offered() {
    return sessionStorage.getItem(OFFERED);
  },
  /** The refresh token of a sign-in by OpenID Connect, and when to use it; else null. */
  get renewal() {
    return hasLatest() ? JSON.parse(localStorage.getItem(RENEWAL)) : null;
  },
  /** In a tab that has no sign-in yet, takes the browser's. */
  restore() {
    const token = localStorage.getItem(TOKEN);
    if (!token || this.token) return;
    if (!localStorage.getItem(SIGN_IN)) localStorage.setItem(SIGN_IN, randomId());
    sessionStorage.setItem(SIGN_IN, localStorage.getItem(SIGN_IN));
    sessionStorage.setItem(TOKEN, token);
  },
  signIn(grant) {
    const id = randomId();
    for (const storage of [localStorage, sessionStorage]) storage.setItem(SIGN_IN, id);
    this.dropOffer();
    this.renew(grant);
  },
  renew({ token, refresh_token, expires_in }) {
    for (const storage of [localStorage, sessionStorage]) storage.setItem(TOKEN, token);
    if (!refresh_token) return localStorage.removeItem(RENEWAL);
    const expiresAt = Date.now() + expires_in * 1000;
    const dueAt = expiresAt - Math.min(RENEW_EARLY_MS, expires_in * 500);
    localStorage.setItem(RENEWAL, JSON.stringify({ token: refresh_token, dueAt, expiresAt }));
  },
  dropOffer() {
    sessionStorage.removeItem(OFFERED);
  },
  get isAdmin() {
    return this.role === "admin";
  },
  get canWrite() {
    return ["admin", "lead", "member"].includes(this.role);
  },
  /** `info` is the provider's description of a config key. */
  canSet(info) {
    return this.canWrite && info.supported && (this.isAdmin || !info.admin_only);
  },
  /** Drops this tab's token, which the server refuses. Drafts wait for their owner's return. */
  forget() {
    if (hasLatest()) for (const name of [TOKEN, RENEWAL]) localStorage.removeItem(name);
    for (const name of [TOKEN, SIGN_IN]) sessionStorage.removeItem(name);
  },
  /** Signs the whole browser out. Returns the renewal that it held, if any. */
  forgetAll() {
    const renewal = JSON.parse(localStorage.getItem(RENEWAL));
    for (const name of [TOKEN, RENEWAL, SIGN_IN]) localStorage.removeItem(name);
    sessionStorage.clear();
    return renewal;
  },
};

/** Follows what other tabs do: a renewal of this tab's sign-in, or signing out. */
export function followOtherTabs() {
  addEventListener("storage", ({ key, newValue }) => {
    if (key === TOKEN && newValue && hasLatest()) sessionStorage.setItem(TOKEN, newValue);
    if (key !== SIGN_IN || newValue) return;
    sessionStorage.clear();
    location.reload();
  });
}

/** Moves a `#token=` out of the address bar and the history. Says whether there was one. */
export function takeTokenFromLink() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!token) return false;
  history.replaceState(null, "", "#/");
  // Read as a query value, but for "+", which a token may hold.
  sessionStorage.setItem(OFFERED, new URLSearchParams(`t=${token.replace(/[+&]/g, encodeURIComponent)}`).get("t"));
  return true;
}
