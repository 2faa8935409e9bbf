"""Someone who leaves."""

from pydantic import Field

from midflight.types.rollouts import Interrupts


class Offboarded(Interrupts):
    """`total` counts the person's open sessions."""

    revoked_tokens: int
    signed_out: bool = Field(description="Whether the name is of someone who signs in.")
    paused_rollouts: list[str]
