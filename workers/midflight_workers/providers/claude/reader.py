"""Turns what Claude Code says and does into ACP updates, and its counters into increments."""

from collections import Counter
from typing import Any

from midflight.types import Usage
from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.claude import content

# Our counter → its names in a streamed message, and in a result. Cache writes count as input.
_COUNTERS = {
    "input_tokens": (
        *("input_tokens", "cache_creation_input_tokens"),
        *("inputTokens", "cacheCreationInputTokens"),
    ),
    "output_tokens": ("output_tokens", "outputTokens"),
    "cached_tokens": ("cache_read_input_tokens", "cacheReadInputTokens"),
}


class Reader:
    """Skips whatever it does not recognise, so a newer program's messages do no harm."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._streamed_id: object = None
        self._open_calls: dict[str, bool] = {}  # id → whether its content is a diff
        self._call_usage: Json = {}
        self._reported: Counter[str] = Counter()

    def read(self, message: Json, *, aside: bool) -> None:
        """`aside` marks text that is no reply to the waiting prompt; it is kept as a thought."""
        from_subagent = bool(message.get("parent_tool_use_id"))
        match message:
            case {"type": "stream_event", "event": event} if not from_subagent:
                self._read_event(event, aside)
            case {"type": "assistant", "message": {"content": list(blocks)} as whole}:
                # An API error also comes as a message; the turn's failure reports it.
                streamed = whole.get("id") == self._streamed_id
                for block in blocks:
                    self._read_call(block, from_subagent)
                    if not (streamed or from_subagent or message.get("error")):
                        self._read_words(block, aside)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    self._read_output(block)
            case {"type": "result", "model_usage_since_last_result": dict(models)}:
                self._settle([usage for usage in models.values() if isinstance(usage, dict)])

    def _read_event(self, event: Any, aside: bool) -> None:
        match event:
            case {"type": "content_block_delta", "delta": delta}:
                self._read_words(delta, aside)
            case {"type": "message_start", "message": {"id": message_id, "usage": dict(usage)}}:
                self._streamed_id, self._call_usage = message_id, usage
            case {"type": "message_delta", "usage": dict(usage)}:
                self._call_usage |= {name: count for name, count in usage.items() if count}
            case {"type": "message_stop"}:
                # Reported now, so that a turn whose process dies still counts its tokens.
                tokens, self._call_usage = _tokens([self._call_usage]), {}
                self._reported += tokens
                self._host.used(Usage(**tokens))

    def _read_words(self, block: Any, aside: bool) -> None:
        match block:
            case {"type": "text" | "text_delta", "text": str(words)} if words:
                kind = "agent_thought_chunk" if aside else "agent_message_chunk"
            case {"type": "thinking" | "thinking_delta", "thinking": str(words)} if words:
                kind = "agent_thought_chunk"
            case _:
                return
        self._host.update({"sessionUpdate": kind, "content": content.text(words)})

    def _read_call(self, block: Any, from_subagent: bool) -> None:
        match block:
            case {"name": "TodoWrite", "input": {"todos": list(todos)}} if not from_subagent:
                self._host.update({"sessionUpdate": "plan", "entries": content.plan_entries(todos)})
            case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(given)}:
                call = content.tool_call(call_id, name, given)
                self._open_calls[call_id] = call["kind"] == "edit" and "content" in call
                self._host.update({"sessionUpdate": "tool_call", **call})

    def _read_output(self, block: Any) -> None:
        match block:
            case {"tool_use_id": str(call_id)} if call_id in self._open_calls:
                failed = bool(block.get("is_error"))
                update: Json = {
                    "toolCallId": call_id,
                    "status": "failed" if failed else "completed",
                }
                # An update's content replaces the call's, and a diff says more than "updated".
                if not self._open_calls.pop(call_id) or failed:
                    update["content"] = content.tool_output(block.get("content"))
                self._host.update({"sessionUpdate": "tool_call_update", **update})

    def _settle(self, models: list[Json]) -> None:
        """Add the cost, and the tokens of subagents and side calls, which are not streamed."""
        rest = _tokens(models) - self._reported
        self._reported.clear()
        cost = sum(_amount(usage.get("costUSD")) for usage in models)
        self._host.used(Usage(**{name: rest[name] for name in _COUNTERS}, cost_usd=cost))


def _tokens(usages: list[Json]) -> Counter[str]:
    return Counter(
        {
            ours: int(sum(_amount(usage.get(name)) for usage in usages for name in names))
            for ours, names in _COUNTERS.items()
        }
    )


def _amount(value: object) -> float:
    return value if isinstance(value, int | float) and value > 0 else 0
