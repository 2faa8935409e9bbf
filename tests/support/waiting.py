"""Waiting for a condition, with a deadline generous enough for a loaded machine."""

import time

import httpx

DEADLINE = 60
_DAY_SECONDS = 24 * 3600


def eventually(check, timeout=DEADLINE, what=None):
    """The first truthy result of `check`. A failed assertion or connection counts as not yet."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        cause = None
        try:
            if result := check():
                return result
        except (AssertionError, httpx.TransportError) as error:
            cause = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what or check}") from cause
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def wait_out_midnight():
    """For a test that a new day in UTC, or a budget's new period, must not interrupt."""
    eventually(lambda: time.time() % _DAY_SECONDS < _DAY_SECONDS - 55, what="midnight to pass")
