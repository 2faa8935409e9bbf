"""Log lines that carry the session and turn that they are about."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime

from midflight_shared.encoding import encode
from midflight_shared.settings import Settings

session_in_logs: ContextVar[str | None] = ContextVar("session_id", default=None)
turn_in_logs: ContextVar[str | None] = ContextVar("turn_id", default=None)
# Set by a task that deals with a program, since its lines may quote what the program said.
mask_in_logs: ContextVar[Callable[[str], str]] = ContextVar("mask", default=str)


class _Formatter(logging.Formatter):
    def __init__(self, process: str, as_json: bool) -> None:
        super().__init__()
        self._process = process
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC)
        ids = {
            variable.name: value
            for variable in (session_in_logs, turn_in_logs)
            if (value := getattr(record, variable.name, None) or variable.get())
        }
        mask = mask_in_logs.get()
        trace = mask(self.formatException(record.exc_info)) if record.exc_info else None
        level, message = record.levelname.lower(), mask(record.getMessage())
        if self._as_json:
            line = {"at": at, "level": level, "process": self._process, "logger": record.name}
            error = {"error": trace} if trace else {}
            return encode({**line, "message": message, **ids, **error}).decode()
        # Messages can quote an agent, whose escape sequences must not reach a terminal.
        shown = "".join(char if char.isprintable() else " " for char in message)
        words = [f"{at.astimezone():%H:%M:%S}", self._process, level, shown, *ids.values()]
        return " ".join(words) + (f"\n{trace}" if trace else "")


def configure_logs(settings: Settings, process: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(process, settings.log_format == "json"))
    # Libraries stay at warning: their debug output quotes SQL parameters and message bodies.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("midflight_shared", "midflight_api", "midflight_workers"):
        logging.getLogger(package).setLevel(settings.log_level.upper())
