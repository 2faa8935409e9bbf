"""Errors whose message is meant for the person who caused them."""

from typing import Any


class StartupError(Exception):
    """A process cannot start. The message is one line that names the cause and the remedy."""


class NotOwner(Exception):
    """The session is not this worker's, or no longer."""


class Refusal(Exception):
    """A request that was not carried out. `code` is stable; `extra` joins the error's body."""

    def __init__(self, status: int, code: str, detail: str, **extra: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.extra = extra


class NotFound(Refusal):
    def __init__(self, noun: str, name: str) -> None:
        super().__init__(404, f"{noun}_not_found", f"There is no {noun} {name!r}.")


class InvalidConfig(Refusal):
    def __init__(self, reasons: dict[str, str]) -> None:
        detail = "; ".join(f"{key}: {reason}" for key, reason in reasons.items())
        super().__init__(400, "invalid_config", detail, reasons=reasons)
        self.reasons = reasons


class DatabaseUnavailable(Refusal):
    def __init__(self) -> None:
        super().__init__(503, "database_unavailable", "The database is not answering. Try again.")
