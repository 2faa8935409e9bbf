"""An agent's permission requests, put to a person."""

import asyncio

from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.process.wire import objects, part, string

CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}

# A person answers one call. An `always` would outlive a later tightening, so it comes last.
_KINDS = {True: ("allow_once", "allow_always"), False: ("reject_once", "reject_always")}


class Approvals:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._open_calls: dict[str, Json] = {}

    def follow(self, update: Json) -> None:
        """Keep what is known of a tool call, since a request may give no more than its id."""
        if not (call_id := string(update.get("toolCallId"))):
            return
        if update.get("status") in ("completed", "failed"):
            self._open_calls.pop(call_id, None)
        else:
            self._open_calls[call_id] = self._described(update)

    def end_turn(self) -> None:
        self._open_calls.clear()

    async def ask(self, request: Json) -> Json:
        call = self._described(part(request, "toolCall"))
        try:
            answer = await self._host.approve(call, string(call.get("name")))
        except asyncio.CancelledError:
            return CANCELLED
        for kind in _KINDS[answer.allowed]:
            for option in objects(request.get("options")):
                if option.get("kind") == kind:
                    return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
        return CANCELLED

    def _described(self, change: Json) -> Json:
        call = dict(self._open_calls.get(string(change.get("toolCallId")) or "", {}))
        call.update((name, value) for name, value in change.items() if value is not None)
        call.pop("sessionUpdate", None)
        return call
