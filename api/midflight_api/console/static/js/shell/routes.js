// The console's sections and pages.

import { agentPage } from "../agents/detail.js";
import { agentsPage } from "../agents/list.js";
import { account } from "../api/account.js";
import { approvalsPage } from "../approvals/page.js";
import { fleetPage } from "../fleet/page.js";
import { rolloutPage } from "../rollouts/detail.js";
import { rolloutsPage } from "../rollouts/list.js";
import { newRolloutPage } from "../rollouts/new.js";
import { sessionPage } from "../session/page.js";

const SECTIONS = {
  Fleet: "#/",
  Agents: "#/agents",
  Rollouts: "#/rollouts",
  Approvals: "#/approvals",
  Usage: "#/usage",
  Admin: "#/admin",
};

/** The address, whose group is `page.id`; the section; the page. */
const ROUTES = [
  [/^\/?$/, "Fleet", fleetPage],
  [/^\/sessions\/([^/]+)$/, "Fleet", sessionPage],
  [/^\/agents$/, "Agents", agentsPage],
  [/^\/agents\/([^/]+)$/, "Agents", agentPage],
  [/^\/rollouts$/, "Rollouts", rolloutsPage],
  [/^\/rollouts\/new$/, "Rollouts", newRolloutPage],
  [/^\/rollouts\/([^/]+)$/, "Rollouts", rolloutPage],
  [/^\/approvals$/, "Approvals", approvalsPage],
  [/^\/usage$/, "Usage", async (page) => (await import("../usage/page.js")).usagePage(page)],
  [/^\/admin(?:\/(.*))?$/, "Admin", async (page) => (await import("../admin/page.js")).adminPage(page)],
];

export const mayOpen = (section) => section !== "Admin" || account.isAdmin;
export const sections = () => Object.entries(SECTIONS).filter(([section]) => mayOpen(section));
export const routeOf = (address) => ROUTES.find(([pattern]) => pattern.test(address));
