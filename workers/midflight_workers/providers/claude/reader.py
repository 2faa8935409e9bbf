"""Turns what Claude Code says and does into the session's events."""

import logging

from midflight_workers.providers.base import Host, Json
from midflight_workers.providers.claude import content, messages
from midflight_workers.providers.claude.calls import Calls
from midflight_workers.providers.claude.reply import Reply
from midflight_workers.providers.claude.usage import Meter
from midflight_workers.providers.process.wire import part

log = logging.getLogger(__name__)


class Reader:
    """Skips whatever it does not recognise, so a newer program's messages do no harm."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._reply = Reply(host)
        self.calls = Calls(host)
        self._meter = Meter(host)
        self._known = {None, *messages.READ, *messages.IGNORED}

    def read(self, message: Json, *, aside: bool) -> None:
        """`aside` marks text that is no reply to the waiting prompt."""
        from_subagent = bool(message.get("parent_tool_use_id"))
        match messages.kind_of(message), message:
            case "stream_event", {"event": event} if not from_subagent:
                self._reply.read_event(message, aside)
                self._meter.read_event(event)
            case "assistant" | "user" as role, {"message": {"content": list(blocks)}}:
                if role == "assistant" and not from_subagent:
                    self._reply.read_whole(message, blocks, aside)
                elif role == "assistant":
                    self._meter.read_message(message["message"])
                for block in blocks:
                    self.calls.read(block, from_subagent=from_subagent)
            case "local_command_output", {"content": str(words)}:
                self._reply.read_whole(message, [content.text(words)], aside)
            case "control_request", {"request": {"subtype": "hook_callback", "input": dict(hook)}}:
                self.calls.read_hook(hook)
            case "task_notification", _:
                self.calls.task_ended(message)
            case ("api_retry", retry) | ("tool_progress", {"subagent_retry": dict(retry)}):
                self._read_retry(retry)
            case "conversation_reset", _:
                self._host.context_lost("Claude Code started a new conversation.")
            case "result", _:
                self.calls.abandon(of_subagents_too=False)
                if (value := message.get("structured_output")) is not None and not aside:
                    self._reply.say_value(str(message.get("uuid")), value)
                self._reply.end_turn()
                if models := part(message, "model_usage_since_last_result"):
                    self._meter.settle(models)
            case kind, _ if kind not in self._known:
                self._known.add(kind)
                log.warning("Claude Code writes messages of a kind that is not shown: %.40r", kind)
        if notice := messages.notice_of(message):
            self._host.notice(*notice)

    def end(self) -> None:
        """The process has ended."""
        self._meter.end_call()
        self.calls.abandon(of_subagents_too=True)

    def _read_retry(self, retry: Json) -> None:
        attempt, status = retry.get("attempt"), retry.get("error_status")
        if isinstance(attempt, int):
            cause = str(retry.get("error") or retry.get("error_category")).replace("_", " ")
            if isinstance(status, int):
                self._host.retrying(attempt, status, f"The model's API answered {status}: {cause}")
            else:
                self._host.retrying(attempt, None, "The connection to the model's API failed")
