// What the rollout pages share.

import { brief, number, plural } from "../lib/format.js";
import { badge, bar } from "../ui/parts.js";
import { said, tally, voiceOf } from "./results.js";

/** The API reports a rollback that is under way as `running`, with its reason. */
export const isUndoing = ({ status, reason }) => status === "running" && Boolean(reason);

export function statusBadge(rollout) {
  const { status, total, counts, declined } = rollout;
  const troubled = counts.refused + counts.failed + declined;
  if (isUndoing(rollout)) return badge("rolled_back", "Rolling back");
  if (status === "rolled_back" && counts.failed) return badge("failed", `Rolled back, ${number(counts.failed)} failed`);
  if (status !== "completed" || !troubled) return badge(status);
  if (counts.refused === total) return badge("refused", "Refused by every session");
  return badge("failed", `Ended with ${plural(troubled, "problem")}`);
}

export const reachedText = ({ total, counts }) => `${number(total - counts.pending)} of ${plural(total, "session")}`;

export function progressBar(rollout) {
  const done = tally(rollout).filter(([result]) => result !== "pending");
  return bar(`${reachedText(rollout)} reached`, rollout.total,
    done.map(([result, count]) => [said(result, voiceOf(rollout)).tone, count]));
}

export function selectorText({ labels, agent, provider, team, created_by, ids }) {
  const terms = [
    ...Object.entries(labels ?? {}).map((pair) => pair.join("=")),
    agent && `agent ${agent}`,
    provider && `provider ${provider}`,
    team && `team ${team}`,
    created_by && `started by ${created_by}`,
    ids && plural(ids.length, "chosen session"),
  ];
  return terms.filter(Boolean).join(", ") || "all sessions";
}

export function patchText(config) {
  return Object.entries(config).map(([key, value]) => `${key} → ${brief(value)}`).join(", ");
}
