// The token that this browser holds, and what its owner may do.

const TOKEN = "midflight.token";
const RENEWAL = "midflight.renewal";
const RENEW_EARLY_MS = 30_000;

export const account = {
  name: null,
  role: null,
  get token() {
    return localStorage.getItem(TOKEN);
  },
  set token(value) {
    localStorage.removeItem(RENEWAL);
    localStorage.setItem(TOKEN, value);
  },
  /** The refresh token of a sign-in by OpenID Connect, and when to use it; else null. */
  get renewal() {
    return JSON.parse(localStorage.getItem(RENEWAL));
  },
  keep({ token, refresh_token, expires_in }) {
    this.token = token;
    if (!refresh_token) return;
    const expiresAt = Date.now() + expires_in * 1000;
    const dueAt = expiresAt - Math.min(RENEW_EARLY_MS, expires_in * 500);
    localStorage.setItem(RENEWAL, JSON.stringify({ token: refresh_token, dueAt, expiresAt }));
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
  forget() {
    localStorage.removeItem(TOKEN);
    localStorage.removeItem(RENEWAL);
  },
};

/** Moves a `#token=` out of the address bar and the history. Says whether there was one. */
export function takeTokenFromLink() {
  const [, token] = location.hash.match(/^#token=(.+)/) ?? [];
  if (!token) return false;
  history.replaceState(null, "", "#/");
  // Read as a query value, but for "+", which a token may hold.
  account.token = new URLSearchParams(`t=${token.replace(/[+&]/g, encodeURIComponent)}`).get("t");
  return true;
}
