"""Holds a turn to its output schema, whatever its program has checked."""

from dataclasses import replace
from typing import Any

from midflight_shared.rules.states import TurnStatus
from midflight_shared.sessions.output_checks import misfit
from midflight_shared.sessions.transitions import Ending


async def with_checked_output(ending: Ending, schema: dict[str, Any] | None) -> Ending:
    """A turn with a schema completes only if the value in its last message fits."""
    if schema is None or ending.status is not TurnStatus.COMPLETED:
        return ending
    reply = ending.reply
    problem: str | None = "the reply is too long to be kept whole"
    if reply and not reply.truncated:
        try:
            problem = await misfit(schema, reply.text[reply.final_start :])
        except OSError as error:
            problem = f"the check could not start ({error})"
    if problem is None:
        return ending
    detail = f"The output was not accepted: {problem}."
    return replace(ending, status=TurnStatus.FAILED, reason="output_invalid", detail=detail)
