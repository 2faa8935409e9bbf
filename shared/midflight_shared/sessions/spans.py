"""A turn's spans, named as OpenTelemetry's conventions for generative AI say."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import SpanKind

from midflight.types import TurnEnded, Usage
from midflight_shared.rules.states import TurnStatus
from midflight_shared.settings import Settings
from midflight_shared.store.frames import MESSAGE_CHUNK, THOUGHT_CHUNK
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx
from midflight_shared.tracing import Span, Trace, record, span_id, under

Json = dict[str, Any]

_VENDORS = {"claude": "anthropic", "codex": "openai"}
_ASKED_FOR = ("interrupted", "cancelled", "session_closed")
_FROM_THE_MODEL = (MESSAGE_CHUNK, THOUGHT_CHUNK, "tool_call")


def trace_turn(tx: Tx, session: SessionRow, turn: TurnRow, ended: TurnEnded) -> None:
    """From its row, so that a turn whose worker died, or that never had one, has a span too."""
    if not turn.trace:
        return
    provider = turn.provider or session.provider
    agent = session.agent or provider
    attributes = {
        **_operation("invoke_agent", tx.settings, provider, session.id),
        **_tokens(ended.usage),
        "gen_ai.agent.name": agent,
        "gen_ai.request.model": turn.model,
        "midflight.provider": provider,
        "midflight.turn.id": turn.id,
        "midflight.turn.status": str(ended.status),
        "midflight.cost_usd": ended.usage.cost_usd,
    }
    fine = ended.status == TurnStatus.COMPLETED or ended.reason in _ASKED_FOR
    error = None if fine else ended.reason
    name, since = f"invoke_agent {agent}", turn.created_at
    tx.outbox.spans += [
        Span(turn.trace, name, since, tx.now, attributes, error, id=span_id(turn.id)),
        Span(_inside(turn), "midflight.queue", since, turn.started_at or tx.now, {}),
    ]


def trace_start(turn: TurnRow, provider: str, began_at: float, error: str | None) -> None:
    """A process has started for this turn, or has failed to."""
    attributes = {"midflight.provider": provider}
    record(Span(_inside(turn), "midflight.start", began_at, time.time(), attributes, error))


@dataclass
class _ModelCall:
    asked_at: float
    answered_at: float | None = None  # its latest output
    retries: int = 0
    failure: str | None = None  # of the last attempt


@dataclass
class _ToolCall:
    name: str
    began_at: float


class CallSpans:
    """The model calls and tool calls of a running turn, from what its program reports.

    No program says when it calls its model. A call is taken to begin with the prompt, or the
    end of the call or the tool before it, and to end with the last of its output.
    """

    def __init__(self, settings: Settings, turn: TurnRow, model: Callable[[], str | None]) -> None:
        self._parent = _inside(turn)
        self._chat = _operation("chat", settings, turn.provider or "", turn.session_id)
        self._session_id = turn.session_id
        self._model = model
        self._tools: dict[str, _ToolCall] = {}
        self._call = _ModelCall(time.time())

    def heard(self, update: Json) -> None:
        kind = update.get("sessionUpdate")
        if kind in _FROM_THE_MODEL:
            self._call.answered_at = time.time()
        if kind in ("tool_call", "tool_call_update"):
            call_id, status = str(update.get("toolCallId")), update.get("status")
            if kind == "tool_call":
                # Not the title, which quotes the arguments.
                name = update.get("name") or update.get("kind")
                call = _ToolCall(name if isinstance(name, str) else "other", time.time())
                self._tools.setdefault(call_id, call)
            if call_id in self._tools and status in ("completed", "failed"):
                self._end_tool(call_id, "tool_failed" if status == "failed" else None)
                if not self._call.answered_at:
                    self._call.asked_at = time.time()

    def retrying(self, status: int | None) -> None:
        self._call.retries += 1
        self._call.failure, self._call.answered_at = str(status or "connection_failed"), None

    def used(self, usage: Usage, model: str | None) -> None:
        if usage.input_tokens or usage.output_tokens or usage.cached_tokens:  # not a price alone
            self._end_call({**_tokens(usage), "gen_ai.response.model": model})

    @contextmanager
    def approval(self, tool_call: Json) -> Iterator[None]:
        began_at = time.time()
        try:
            yield
        finally:
            attributes = {"gen_ai.tool.call.id": str(tool_call.get("toolCallId"))}
            record(Span(self._parent, "midflight.approval", began_at, time.time(), attributes))

    def end(self, error: str | None) -> None:
        """`error` is why the turn did not complete. A tool that outlives it is cut off here."""
        if self._call.answered_at or (error and not self._tools):
            self._end_call({}, error and (self._call.failure or error))
        for call_id in list(self._tools):
            self._end_tool(call_id, error)

    def _end_call(self, result: Json, error: str | None = None) -> None:
        call, model = self._call, self._model()
        attributes = {
            **self._chat,
            **result,
            "gen_ai.request.model": model,
            "midflight.retries": call.retries or None,
        }
        name, ended_at = f"chat {model}" if model else "chat", call.answered_at or time.time()
        record(
            Span(self._parent, name, call.asked_at, ended_at, attributes, error, SpanKind.CLIENT)
        )
        self._call = _ModelCall(time.time())

    def _end_tool(self, call_id: str, error: str | None) -> None:
        call = self._tools.pop(call_id)
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.conversation.id": self._session_id,
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call_id,
        }
        name = f"execute_tool {call.name}"
        record(Span(self._parent, name, call.began_at, time.time(), attributes, error))


def _inside(turn: TurnRow) -> Trace:
    return under(turn.trace or {}, span_id(turn.id))


def _operation(name: str, settings: Settings, provider: str, session_id: str) -> Json:
    definition = settings.providers.get(provider)
    return {
        "gen_ai.operation.name": name,
        "gen_ai.provider.name": _VENDORS.get(definition.kind if definition else "", provider),
        "gen_ai.conversation.id": session_id,
    }


def _tokens(usage: Usage) -> Json:
    """The conventions count cached tokens among the input, and we count them apart."""
    read = [count for count in (usage.input_tokens, usage.cached_tokens) if count is not None]
    return {
        "gen_ai.usage.input_tokens": sum(read) if read else None,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
    }
