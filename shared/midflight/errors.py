"""What the client raises."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from midflight.types import Reconfigured, Turn


class MidflightError(Exception):
    """The base of the client's errors. The message is meant for people."""

    # Set when a call that creates something fails. It may have been carried out all the same, and
    # only this key makes a retry safe.
    idempotency_key: str | None = None


class Unreachable(MidflightError):
    """The API gave no answer. A request that was sent may still have been carried out."""


class TurnTimeout(MidflightError, TimeoutError):
    """A turn did not end in time. It goes on, and `turn` is as it was last seen."""

    turn: "Turn"


class ApiError(MidflightError):
    """The API refused a request. `code` is stable, and `body` is the whole problem."""

    def __init__(self, body: dict[str, Any]) -> None:
        super().__init__(body)
        self.body = body
        self.status: int = body["status"]
        self.code: str = body["code"]
        self.detail: str = body["detail"]
        self.reasons: dict[str, str] = body.get("reasons") or {}

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class ReconfigureFailed(ApiError):
    """A tightening was stored but not confirmed, so the process was stopped."""

    @property
    def result(self) -> "Reconfigured":
        from midflight.types import Reconfigured

        return Reconfigured.model_validate(self.body)
