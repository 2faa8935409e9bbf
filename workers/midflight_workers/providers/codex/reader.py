"""What Codex's notifications mean: updates, usage, and what is running.

Subagents are further threads of the same process. Their tool calls and usage count as the
session's, and their messages do not.
"""

from dataclasses import dataclass

from midflight.types import Usage
from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.codex.items import tool_call

_PLAN_STATUSES = {"inProgress": "in_progress", "completed": "completed"}
_COUNTERS = ("inputTokens", "cachedInputTokens", "outputTokens")
_MOST_TOKENS = 2**31 - 1


@dataclass(frozen=True)
class OpenCall:
    name: str
    call: Json
    turn: str


class Reader:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.thread: str | None = None
        self.running: set[str] = set()  # the turns of every thread
        self.ended: dict[str, Json] = {}  # this thread's turns, until a prompt collects them
        self.calls: dict[str, OpenCall] = {}
        self.had_subagents = False
        self._streamed: set[str] = set()
        self._totals: dict[str, list[int]] = {}

    @property
    def commands(self) -> set[str]:
        """The commands that are running. One that outlives its turn is a background terminal."""
        return {key for key, open_call in self.calls.items() if open_call.name == "exec_command"}

    def read(self, method: str, params: Json) -> None:
        ours = params.get("threadId") == self.thread
        match method:
            case "item/agentMessage/delta" if ours:
                self._streamed.add(params["itemId"])
                self._chunk("agent_message_chunk", params["delta"])
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" if ours:
                self._streamed.add(params["itemId"])
                self._chunk("agent_thought_chunk", params["delta"])
            case "item/reasoning/summaryPartAdded" if ours and params["summaryIndex"]:
                self._chunk("agent_thought_chunk", "\n\n")
            case "item/started" | "item/completed":
                finished = method == "item/completed"
                self._tool_call(params["item"], params["turnId"], finished=finished)
                if ours and finished:
                    self._unstreamed_text(params["item"])
            case "turn/plan/updated" if ours:
                self._plan(params["plan"])
            case "thread/tokenUsage/updated":
                self._usage(params["threadId"], params["turnId"], params["tokenUsage"])
            case "error" if ours and params.get("willRetry"):
                # Codex may retry for ever, which would otherwise look like a hang.
                error = params["error"]
                cause = error.get("additionalDetails") or "no reply"
                self._chunk("agent_thought_chunk", f"[Codex] {error['message']} ({cause})\n")
            case "turn/started" if params["turn"]["id"] not in self.ended:
                self.running.add(params["turn"]["id"])
                self.had_subagents |= not ours
            case "turn/completed":
                self._turn_ended(params["turn"], ours=ours)

    def abandon(self, keys: set[str]) -> None:
        """Close tool calls whose end Codex will not report."""
        for key in [key for key in self.calls if key in keys]:
            del self.calls[key]
            update = {"sessionUpdate": "tool_call_update", "toolCallId": key, "status": "failed"}
            self._host.update(update)

    def _turn_ended(self, turn: Json, *, ours: bool) -> None:
        self.running.discard(turn["id"])
        left = {key for key, open_call in self.calls.items() if open_call.turn == turn["id"]}
        self.abandon(left - self.commands)
        if ours:
            self.ended[turn["id"]] = turn
            self._streamed.clear()

    def _chunk(self, kind: str, text: object) -> None:
        if not isinstance(text, str):
            raise TypeError("text must be a string")
        if text:
            self._host.update({"sessionUpdate": kind, "content": {"type": "text", "text": text}})

    def _unstreamed_text(self, item: Json) -> None:
        if item["id"] in self._streamed:
            return
        if item["type"] in ("agentMessage", "plan"):
            self._chunk("agent_message_chunk", item["text"])
        elif item["type"] == "reasoning":
            parts = item.get("summary") or item.get("content") or []
            self._chunk("agent_thought_chunk", "\n\n".join(parts))

    def _tool_call(self, item: Json, turn: str, *, finished: bool) -> None:
        if not (described := tool_call(item, finished=finished)):
            return
        name, call = described
        key = call["toolCallId"]
        kind = "tool_call_update" if self.calls.pop(key, None) else "tool_call"
        if not finished:
            self.calls[key] = OpenCall(name, call, turn)
        self._host.update({"sessionUpdate": kind, **call})

    def _plan(self, steps: list[Json]) -> None:
        entries = [
            {
                "content": str(step["step"]),
                "priority": "medium",
                "status": _PLAN_STATUSES.get(step["status"], "pending"),
            }
            for step in steps
        ]
        self._host.update({"sessionUpdate": "plan", "entries": entries})

    def _usage(self, thread: str, turn: str, usage: Json) -> None:
        """Totals carry on across resumes, are repeated at times, and reset on an overflow."""
        total, last = ([int(usage[part][name]) for name in _COUNTERS] for part in ("total", "last"))
        before = self._totals.get(thread)
        self._totals[thread] = total
        if before and all(now >= then for now, then in zip(total, before, strict=True)):
            spent = [now - then for now, then in zip(total, before, strict=True)]
        elif turn in self.running:
            spent = last
        else:  # a resumed thread replays its total
            return
        read, cached, written = (min(max(count, 0), _MOST_TOKENS) for count in spent)
        if read or written:
            fresh = max(read - cached, 0)
            self._host.used(Usage(input_tokens=fresh, cached_tokens=cached, output_tokens=written))
