// The token that this browser holds, and what its owner may do.

const TOKEN = "midflight.token";

export const account = {
  name: null,
  role: null,
  get token() {
    return localStorage.getItem(TOKEN);
  },
  set token(value) {
    localStorage.setItem(TOKEN, value);
  },
  get isAdmin() {
    return this.role === "admin";
  },
  get canWrite() {
    return this.isAdmin || this.role === "member";
  },
  /** `info` is the provider's description of a config key. */
  canSet(info) {
    return this.canWrite && info.supported && (this.isAdmin || !info.admin_only);
  },
  forget() {
    localStorage.removeItem(TOKEN);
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
