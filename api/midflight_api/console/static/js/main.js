import { account, takeTokenFromLink } from "./api/account.js";
import { api, connection } from "./api/http.js";
import { returnFromIssuer } from "./api/issuer.js";
import { h } from "./lib/dom.js";
import { sleep } from "./lib/timing.js";
import { watchHealth } from "./shell/health.js";
import { shell } from "./shell/shell.js";
import { signInPage } from "./shell/sign_in.js";
import { restoreTheme } from "./shell/theme.js";
import { toast, toasts } from "./ui/actions.js";

const app = document.getElementById("app");
const signedIn = new AbortController();

function showSignIn(problem) {
  signedIn.abort();
  account.forget();
  for (const dialog of document.querySelectorAll("dialog:not(.recovery)")) dialog.close();
  app.replaceChildren(signInPage(problem));
  app.querySelector("input").focus();
}

async function showConsole() {
  app.replaceChildren(h("p.connecting", "Connecting…"));
  while (!signedIn.signal.aborted) {
    // The health watch explains a failure; here it is enough to try again.
    const identity = await api.get("/me").catch((error) => {
      if (error.status === 403) showSignIn(error.message);
    });
    if (identity) {
      Object.assign(account, identity);
      return app.replaceChildren(...shell(signedIn.signal));
    }
    await sleep(1000);
  }
}

restoreTheme();
takeTokenFromLink();
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());
connection.addEventListener(
  "unauthorized",
  () => showSignIn("The server no longer accepts this browser's token."),
  { once: true },
);
app.before(watchHealth());
app.after(toasts);
const problem = await returnFromIssuer().catch((error) => error.message);
if (account.token) {
  if (problem) toast("bad", problem);
  showConsole();
} else showSignIn(problem);
