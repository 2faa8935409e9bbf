// Tells a server that is away from one that waits for a decision about a failed migration.

import { connection } from "../api/http.js";
import { h, render } from "../lib/dom.js";
import { poll } from "../lib/timing.js";
import { icon } from "../ui/icons.js";
import { openRecovery } from "./recovery.js";

const EVERY_MS = 3000;
const PATIENCE_MS = 10_000;

async function ask(address) {
  try {
    const response = await fetch(address, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

/** Returns the banner, which is empty while all is well. */
export function watchHealth() {
  const banner = h("div.banner", { role: "alert" });
  let dismissRecovery = null;
  let sawRecovery = false;
  let away = false;
  const checkNow = poll(async () => {
    const healthy = await ask("health");
    // The database may be a new one, so nothing on the page can be trusted.
    if (healthy && sawRecovery) return location.reload();
    if (healthy && away) connection.dispatchEvent(new Event("back"));
    away = !healthy;
    const status = healthy ? null : await ask("recovery/status");
    if (status?.state === "migration_failed") {
      sawRecovery = true;
      dismissRecovery ??= openRecovery(status, () => checkNow());
    } else {
      dismissRecovery?.();
      dismissRecovery = null;
    }
    render(banner, !healthy && !dismissRecovery && [
      icon("alert"),
      h("span", h("strong", "The server is unreachable."), " Trying again; what you have typed is kept."),
    ]);
  }, EVERY_MS);
  connection.addEventListener("unreachable", checkNow);
  return banner;
}
