"""Identifiers that sort by creation time."""

import secrets
import time


def new_id(kind: str) -> str:
    return f"{kind}_{time.time_ns() // 1000:013x}{secrets.token_hex(6)}"
