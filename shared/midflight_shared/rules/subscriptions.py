"""Which events a webhook is told of."""

from collections.abc import Container, Mapping
from typing import Any

_SAME_IN_A_SESSION = ("agent", "provider", "created_by", "team")


def names_event(patterns: Container[str], event_type: str) -> bool:
    family = event_type.partition(".")[0]
    return any(pattern in patterns for pattern in (event_type, f"{family}.*", "*"))


def selects(selector: Mapping[str, Any] | None, session: Mapping[str, Any]) -> bool:
    """Unlike for a rollout, a closed session can match: its last events are still news."""
    if selector is None:
        return True
    return (
        all(selector.get(field) in (None, session[field]) for field in _SAME_IN_A_SESSION)
        and (selector.get("labels") or {}).items() <= session["labels"].items()
        and (not selector.get("ids") or session["id"] in selector["ids"])
    )
