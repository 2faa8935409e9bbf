import { account, followOtherTabs, takeTokenFromLink } from "./api/account.js";
import { api, connection, send } from "./api/http.js";
import { returnFromIssuer } from "./api/issuer.js";
import { h, render } from "./lib/dom.js";
import { sleep } from "./lib/timing.js";
import { watchHealth } from "./shell/health.js";
import { shell } from "./shell/shell.js";
import { signInPage } from "./shell/sign_in.js";
import { restoreTheme } from "./shell/theme.js";
import { toast, toasts } from "./ui/actions.js";
import { notice } from "./ui/parts.js";
import { keepSteady } from "./ui/steady.js";

const RETRY_MS = 1000;

const app = document.getElementById("app");
const signedIn = new AbortController();

function showSignIn(problem) {
  signedIn.abort();
  for (const dialog of document.querySelectorAll("dialog:not(.recovery)")) dialog.close();
  app.replaceChildren(signInPage(problem));
  app.querySelector("input").focus();
}

/** Runs `task` until the server gives a lasting answer, and says meanwhile what is wrong. */
async function untilAnswered(task) {
  const show = (...content) => render(app, h("main.connecting", h("div.stack", h("h1", "Connecting…"), content)));
  show();
  for (;;) {
    try {
      return await task();
    } catch (error) {
      if (!error.passing) throw error;
      show(notice("warn", `${error.message} Trying again.`));
      await sleep(RETRY_MS);
    }
  }
}

/** A link's token replaces the one that the tab has only if the server takes it. */
async function acceptLink() {
  const token = account.offered;
  if (!token) return;
  try {
    await untilAnswered(() => send("GET", "v1/me", { token }));
    account.signIn({ token });
  } catch (error) {
    account.dropOffer();
    throw new Error(`The token in that link was refused. ${error.message}`);
  }
}

async function start() {
  const problem = await returnFromIssuer().then(acceptLink).catch((error) => error.message);
  if (!account.token) return showSignIn(problem);
  try {
    Object.assign(account, await untilAnswered(() => api.get("/me")));
  } catch (error) {
    account.forget();
    return signedIn.signal.aborted || showSignIn(error.message);
  }
  app.replaceChildren(...shell(signedIn.signal));
  if (problem) toast("bad", `${problem} You are still signed in as ${account.name}.`);
}

restoreTheme();
keepSteady();
account.restore();
followOtherTabs();
takeTokenFromLink();
addEventListener("hashchange", () => takeTokenFromLink() && location.reload());
connection.addEventListener("unauthorized", () => {
  account.forget();
  showSignIn("The server no longer accepts this tab's token.");
}, { once: true });
app.before(watchHealth());
app.after(toasts);
start();
