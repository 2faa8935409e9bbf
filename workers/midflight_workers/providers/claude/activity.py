"""What Claude Code is working on: our prompt, background tasks, or a turn of its own.

When a background task ends, Claude Code starts a turn by itself. A prompt sent meanwhile waits,
or joins that turn. Either way it is reported as `started`, and only a later result is its own.
A steer that comes too late for its turn gets a turn of Claude Code's, which ours waits for.
"""

import asyncio
from dataclasses import dataclass, field
from uuid import uuid4

from midflight_workers.errors import ProviderError, VendorFailed, model_failure
from midflight_workers.providers.base import Host, Json, Steer

# How long a task that has ended still counts as work, so that no rebuild precedes its turn.
_WAKING_SECONDS = 1.0
_VENDORS_ERRORS = ("billing_error", "rate_limit", "overloaded", "server_error")


@dataclass
class ModelCall:
    """The main conversation's latest call, over all its attempts."""

    retrying: bool = False
    key_rejections: int = 0
    model_changed: bool = False  # since it began


@dataclass
class Turn:
    earlier_tasks: set[str]
    id: str = field(default_factory=lambda: str(uuid4()))
    started: bool = False
    interrupted: bool = False
    last_reply: str | None = None  # the id that the history gives it
    call: ModelCall = field(default_factory=ModelCall)
    failure: ProviderError | None = None  # why midflight gave up on it
    content_rejected: bool = False
    api_error: str | None = None  # the kind that its last reply had
    steers: dict[str, Steer] = field(default_factory=dict)  # sent and not started, by their ids
    ending: str | ProviderError | None = None  # its outcome, unless a steer carries it on
    outcome: asyncio.Future[str | ProviderError] = field(default_factory=asyncio.Future)

    def restart(self) -> None:
        """A new message carries the turn on, so the result of the old one does not end it."""
        self.id, self.started, self.call = str(uuid4()), False, ModelCall()

    def end(self, outcome: str | ProviderError) -> None:
        self.ending = self.ending or outcome
        if not (self.steers or self.outcome.done()):
            self.outcome.set_result(self.ending)

    def read_steer(self, steer_id: str, state: object) -> None:
        if state == "queued":
            self.steers[steer_id].taken()
        elif state == "started":
            self.steers.pop(steer_id).delivered()
            if self.ending:
                self.id, self.started, self.ending = steer_id, True, None
        else:
            self.steers.pop(steer_id).dropped("The turn was stopped before the model got it.")
            if self.ending:
                self.end(self.ending)

    def drop_steers(self) -> None:
        while self.steers:
            self.steers.popitem()[1].dropped("The process ended before the model got it.")


class Activity:
    def __init__(self, host: Host) -> None:
        self.turn: Turn | None = None
        self.tasks: set[str] = set()
        self._host = host
        self._own_turn = False
        self._waking = False
        self._timer: asyncio.TimerHandle | None = None

    @property
    def background(self) -> bool:
        return bool(self.tasks) or self._own_turn or self._waking

    @property
    def prompt_waits(self) -> bool:
        return self.turn is not None and not self.turn.started

    @property
    def _answering(self) -> bool:
        return self.turn is not None and self.turn.started and not self.turn.outcome.done()

    def read(self, message: Json) -> None:
        before = self.background
        turn = self.turn
        match message:
            case {"type": "command_lifecycle", "command_uuid": sent} if turn and sent == turn.id:
                self._read_lifecycle(turn, message)
            case {"type": "command_lifecycle", "command_uuid": str(sent)} if turn:
                if sent in turn.steers:
                    turn.read_steer(sent, message.get("state"))
            case {"type": "assistant", "uuid": str(reply)} if turn and self._answering:
                if not message.get("parent_tool_use_id"):
                    turn.last_reply, turn.call.retrying = reply, False
                    turn.content_rejected = _rejects_content(message)
                    turn.api_error = message.get("error")
            case {"subtype": "status", "status": "requesting"} if turn:
                turn.call = ModelCall()
            case {"subtype": "api_retry"} if turn and self._answering:
                turn.call.retrying = True
                turn.call.key_rejections += message.get("error_status") == 401
            case {"event": {"type": "message_start"}, "parent_tool_use_id": None} if turn:
                turn.call.retrying = False
            case {"type": "result"}:
                if turn and (turn.started or message.get("user_message_uuid") == turn.id):
                    turn.end(_outcome(message, turn))
                self._own_turn = False
                self._await_waking()
            case {"type": "system", "subtype": "init"} if not self._answering:
                self._own_turn, self._waking = True, False
            case {"subtype": "background_tasks_changed", "tasks": list(tasks)}:
                self.tasks = {str(task.get("task_id")) for task in tasks if isinstance(task, dict)}
            case {"subtype": "task_notification", "task_id": str(task)} if task in self.tasks:
                self._waking |= message.get("status") != "stopped"
                self._await_waking()
        if self.background != before:
            self._host.changed()

    def end(self, error: ProviderError) -> None:
        """The process has ended, and its work with it."""
        self.tasks, self._own_turn, self._waking = set(), False, False
        if self._timer:
            self._timer.cancel()
        if self.turn:
            self.turn.drop_steers()
            self.turn.end(error)

    def _read_lifecycle(self, turn: Turn, message: Json) -> None:
        state = message.get("state")
        if state == "started":
            turn.started = True
        elif state != "queued" and (not turn.started or message.get("idle")):
            # It was dropped, and no result will follow.
            dropped = ProviderError(f"Claude Code gave no answer to the prompt ({state})")
            turn.end("cancelled" if turn.interrupted else dropped)

    def _await_waking(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._waking and not self._answering:
            self._timer = asyncio.get_running_loop().call_later(_WAKING_SECONDS, self._never_woke)

    def _never_woke(self) -> None:
        self._waking = False
        self._host.changed()


def failure_detail(result: Json) -> str:
    errors = result.get("errors")
    said = "; ".join(map(str, errors)) if isinstance(errors, list) else ""
    return said or str(result.get("result") or result.get("subtype"))


def _rejects_content(reply: Json) -> bool:
    """An API error comes as a reply. Claude Code itself drops an image that the error names."""
    return (
        reply.get("api_error_status") in (400, 413, 422)
        and reply.get("error") in ("invalid_request", "unknown")
        and reply.get("api_error") != "media_removed"
    )


def _outcome(result: Json, turn: Turn) -> str | ProviderError:
    if turn.failure:
        return turn.failure
    if turn.interrupted or str(result.get("terminal_reason")).startswith("aborted"):
        return "cancelled"
    if result.get("subtype") == "error_max_turns":
        return "max_turn_requests"
    if result.get("stop_reason") in ("max_tokens", "refusal"):
        return str(result["stop_reason"])
    # An API error has the subtype `success`.
    if result.get("is_error") or result.get("subtype") != "success":
        return _failure(result, turn)
    return "end_turn"


def _failure(result: Json, turn: Turn) -> ProviderError:
    detail, status = failure_detail(result), result.get("api_error_status")
    if result.get("subtype") == "error_max_structured_output_retries":
        return ProviderError(detail, "output_invalid")
    if turn.api_error in _VENDORS_ERRORS:
        return VendorFailed(detail, status if isinstance(status, int) else None)
    return model_failure(detail, status) if isinstance(status, int) else ProviderError(detail)
