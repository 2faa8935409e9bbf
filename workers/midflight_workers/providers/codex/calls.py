"""The tool calls of one process. Each is shown once, whether an item or the history tells of it."""

from collections.abc import Iterable
from dataclasses import dataclass

from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.codex.items import tool_call
from midflight_workers.providers.codex.recorded import recorded_call


@dataclass(frozen=True)
class OpenCall:
    name: str
    call: Json
    thread: str


class Calls:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.open: dict[str, OpenCall] = {}
        # Kept no longer than needed, as some model servers use a call's id again.
        self._announced: dict[str, str] = {}  # call → thread
        self._unanswered: dict[str, tuple[str, Json]] = {}  # in the history: thread and call

    @property
    def commands(self) -> set[str]:
        """The commands that are running. One that outlives its turn is a background terminal."""
        return {key for key, open_call in self.open.items() if open_call.name == "exec_command"}

    def announced(self, thread: str, item: Json, *, finished: bool) -> None:
        if described := tool_call(item, finished=finished):
            name, call = described
            key = call["toolCallId"]
            self._show("tool_call_update" if self.open.pop(key, None) else "tool_call", call)
            self._announced[key] = thread
            if not finished:
                self.open[key] = OpenCall(name, call, thread)

    def recorded(self, thread: str, item: Json) -> None:
        """`item` is from the history, where a call and its output are two."""
        match item:
            case {"call_id": str(key), "type": str(kind)} if kind.endswith("_call"):
                self._unanswered[key] = thread, item
            case {"call_id": str(key)} if key in self._unanswered:
                self._show_recorded(key, item)

    def turn_ended(self, thread: str) -> None:
        left = [key for key, open_call in self.open.items() if open_call.thread == thread]
        self._abandon(key for key in left if key not in self.commands)
        for key in [key for key, (owner, _) in self._unanswered.items() if owner == thread]:
            self._show_recorded(key, None)
        self._announced = {key: owner for key, owner in self._announced.items() if owner != thread}

    def abandon_all(self) -> None:
        self._abandon(list(self.open))
        for key in list(self._unanswered):
            self._show_recorded(key, None)

    def _abandon(self, keys: Iterable[str]) -> None:
        """Close calls whose end Codex will not report."""
        for key in keys:
            del self.open[key]
            self._show("tool_call_update", {"toolCallId": key, "status": "failed"})

    def _show_recorded(self, key: str, output: Json | None) -> None:
        _, item = self._unanswered.pop(key)
        if not self._announced.pop(key, None) and (call := recorded_call(item, output)):
            self._show("tool_call", {**call, "status": "in_progress", "content": []})
            self._show("tool_call_update", call)

    def _show(self, kind: str, call: Json) -> None:
        self._host.update({"sessionUpdate": kind, **call})
