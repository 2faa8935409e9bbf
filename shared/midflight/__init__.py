"""Host coding-agent sessions and reconfigure them while they run."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from midflight.errors import ApiError, MidflightError, ReconfigureFailed, TurnTimeout, Unreachable

if TYPE_CHECKING:
    from midflight.client import (
        AsyncClient,
        AsyncSessionClient,
        Client,
        Reply,
        SessionClient,
        SessionEvent,
    )
else:

    def __getattr__(name: str) -> Any:
        # Servers and `--help` import this package too, and need no HTTP client.
        if name in __all__:
            return getattr(import_module("midflight.client"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "ApiError",
    "AsyncClient",
    "AsyncSessionClient",
    "Client",
    "MidflightError",
    "ReconfigureFailed",
    "Reply",
    "SessionClient",
    "SessionEvent",
    "TurnTimeout",
    "Unreachable",
]
