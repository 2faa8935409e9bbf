"""Identifiers: a kind, a time in microseconds, and random digits."""

import re
import secrets
import time

SESSION_ID = re.compile(r"ses_[0-9a-f]{25}")

_latest_in_order = 0


def new_id(kind: str) -> str:
    """For what is never sorted by id, since the time is this node's own."""
    return _format(kind, time.time_ns() // 1000)


def ordered_id(kind: str, now: float) -> str:
    """Sorts by `now`, and after those that this process made before."""
    global _latest_in_order
    _latest_in_order = microseconds = max(int(now * 1_000_000), _latest_in_order + 1)
    return _format(kind, microseconds)


def _format(kind: str, microseconds: int) -> str:
    return f"{kind}_{microseconds:013x}{secrets.token_hex(6)}"
