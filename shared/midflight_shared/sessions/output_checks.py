"""Runs each check in a process of its own.

A pattern can take years to match, and holds Python's lock meanwhile. Only a process can be stopped.
"""

import asyncio
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import orjson

from midflight_shared.encoding import encode
from midflight_shared.errors import Refusal

MOST_SCHEMA_BYTES = 64 * 1024
CPU_SECONDS = 3
_WALL_SECONDS = 60
_MOST_AT_ONCE = 4
_MOST_REMEMBERED = 256
_CHECKER = (
    sys.executable,
    "-P",
    "-m",
    "midflight_shared.sessions.output_checker",
    str(CPU_SECONDS),
)

_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
_good_schemas: set[bytes] = set()  # a program sends the same one with every prompt


async def require_usable(schema: dict[str, Any]) -> None:
    try:
        encoded = orjson.dumps(schema)
    except orjson.JSONEncodeError as error:
        raise _refuse(str(error)) from None
    if len(encoded) > MOST_SCHEMA_BYTES:
        raise _refuse(f"it has {len(encoded)} bytes, and at most {MOST_SCHEMA_BYTES} are allowed")
    if encoded in _good_schemas:
        return
    if problem := await _check({"schema": schema}):
        raise _refuse(problem)
    if len(_good_schemas) >= _MOST_REMEMBERED:
        _good_schemas.clear()
    _good_schemas.add(encoded)


async def misfit(schema: dict[str, Any], message: str) -> str | None:
    """Why the value in a message does not fit the schema; None if it does."""
    return await _check({"schema": schema, "message": message})


async def _check(request: dict[str, Any]) -> str | None:
    async with _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_MOST_AT_ONCE)):
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(*_CHECKER, stdin=pipe, stdout=pipe)
        try:
            async with asyncio.timeout(_WALL_SECONDS):
                said, _ = await child.communicate(encode(request))
        except TimeoutError:
            said = b""
        finally:
            with suppress(ProcessLookupError):
                child.kill()
    if not said:
        return f"the check was stopped, since it may use only {CPU_SECONDS} s of processor time"
    problem: str | None = orjson.loads(said)
    return problem


def _refuse(problem: str) -> Refusal:
    return Refusal(400, "invalid_request", f"output_schema: {problem}")
