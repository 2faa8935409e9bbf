"""What Codex's notifications mean: updates, usage, and what is running.

Subagents are further threads of the same process. Their tool calls and usage count as the
session's, and their messages do not.
"""

from collections.abc import Callable

from midflight.types import Usage
from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.codex.calls import Calls
from midflight_workers.providers.codex.failures import detail_of, status_of
from midflight_workers.providers.codex.recorded import texts_of

_PLAN_STATUSES = {"inProgress": "in_progress", "completed": "completed"}
_COUNTERS = ("inputTokens", "cachedInputTokens", "outputTokens")
_MOST_TOKENS = 2**31 - 1
_UNAUTHORIZED = 401
_DROPPED_IMAGE = "image content omitted"
_ADVICE_TO_TRUST = "Project-local config"  # which would not help; `project` names the files


class Reader:
    """`notice_once` takes a notice that every process of the session would repeat."""

    def __init__(
        self,
        host: Host,
        notice_once: Callable[[str, str], None],
        on_reroute: Callable[[str], None],
        on_user_message: Callable[[object], None],
    ) -> None:
        self._host = host
        self._notice_once = notice_once
        self._on_reroute = on_reroute
        self._on_user_message = on_user_message
        self.thread: str | None = None
        self.running: set[str] = set()  # the turns of every thread
        self.ended: dict[str, Json] = {}  # this thread's turns, until a prompt collects them
        self.hopeless: Json | None = None  # an error that Codex retries, and no retry will mend
        self.calls = Calls(host)
        self.had_subagents = False
        self._streamed: set[str] = set()
        self._unfinished: str | None = None  # the message that is streaming
        self._failures: list[int | None] = []  # the statuses of this model call's attempts
        self._totals: dict[str, list[int]] = {}

    @property
    def busy(self) -> bool:
        return bool(self.running or self.calls.commands)

    def read(self, method: str, params: Json) -> None:
        ours = params.get("threadId") == self.thread
        match method:
            case "item/agentMessage/delta" if ours:
                self._streamed.add(params["itemId"])
                self._say(params["itemId"], params["delta"])
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" if ours:
                self._streamed.add(params["itemId"])
                self._chunk("agent_thought_chunk", params["delta"])
            case "item/reasoning/summaryPartAdded" if ours and params["summaryIndex"]:
                self._chunk("agent_thought_chunk", "\n\n")
            case "item/started" | "item/completed":
                finished = method == "item/completed"
                self.calls.announced(params["threadId"], params["item"], finished=finished)
                if ours and finished:
                    self._item_completed(params["item"])
            case "turn/plan/updated" if ours:
                self._plan(params["plan"])
            case "thread/tokenUsage/updated":
                self._usage(params["threadId"], params["turnId"], params["tokenUsage"])
                if ours:
                    self._failures.clear()
            case "error" if ours and params.get("willRetry"):  # the last one ends the turn
                self._retrying(params["error"])
            case "model/rerouted" if ours:
                self._on_reroute(str(params["toModel"]))
            case "warning":
                self._notice_once("program_warning", str(params["message"]))
            case "guardianWarning":
                self._host.notice("program_warning", str(params["message"]))
            case "configWarning" if not params["summary"].startswith(_ADVICE_TO_TRUST):
                said = filter(None, (params["summary"], params.get("details")))
                self._notice_once("program_warning", " ".join(said))
            case "turn/started" if params["turn"]["id"] not in self.ended:
                self.running.add(params["turn"]["id"])
                self.had_subagents |= not ours
            case "turn/completed":
                self._turn_ended(params["threadId"], params["turn"])

    def read_recorded(self, thread: str, item: Json) -> None:
        """`item` is from the thread's history file."""
        self.calls.recorded(thread, item)
        if item.get("role") == "user":
            for text in texts_of(item):
                if text.startswith(_DROPPED_IMAGE):
                    self._host.notice("content_dropped", f"The model got no image: {text}.")

    def _turn_ended(self, thread: str, turn: Json) -> None:
        self.running.discard(turn["id"])
        self.calls.turn_ended(thread)
        if thread == self.thread:
            self.ended[turn["id"]] = turn
            self._streamed.clear()
            self._failures.clear()
            self._unfinished = None

    def _retrying(self, error: Json) -> None:
        self._discard_unfinished()
        status = status_of(error)
        if status == _UNAUTHORIZED and status in self._failures:
            self.hopeless = {**error, "message": detail_of(error)}
            return
        self._failures.append(status)
        self._host.retrying(len(self._failures), status, detail_of(error))

    def _say(self, message: str, text: object) -> None:
        if message != self._unfinished:
            self._discard_unfinished()  # Codex does not announce every retry
            self._unfinished = message
            self._host.begin_message(message)
        self._chunk("agent_message_chunk", text)

    def _discard_unfinished(self) -> None:
        """Codex keeps a message only once it is whole, so the model never sees this one."""
        if self._unfinished:
            self._host.discard_message(self._unfinished)
            self._streamed.discard(self._unfinished)
            self._unfinished = None

    def _chunk(self, kind: str, text: object) -> None:
        if not isinstance(text, str):
            raise TypeError("text must be a string")
        if text:
            self._host.update({"sessionUpdate": kind, "content": {"type": "text", "text": text}})

    def _item_completed(self, item: Json) -> None:
        streamed = item["id"] in self._streamed
        match item["type"]:
            case "agentMessage" | "plan" if item["id"] == self._unfinished:
                self._unfinished = None
            case "agentMessage" | "plan" if not streamed:
                self._host.begin_message(item["id"])
                self._chunk("agent_message_chunk", item["text"])
            case "reasoning" if not streamed:
                parts = item.get("summary") or item.get("content") or []
                self._chunk("agent_thought_chunk", "\n\n".join(parts))
            case "userMessage":
                self._on_user_message(item.get("clientId"))
            case "hookPrompt":
                said = " ".join(fragment["text"] for fragment in item["fragments"])
                self._host.notice("hook_prompt", f"A hook in Codex's config told the model: {said}")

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
