"""What one session's user, agent and webhook receiver saw. Times are `time.monotonic()`."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

PROVIDERS = ("even", "odd")
TURN_USD = 0.25
HOOKED = ("turn.started", "turn.ended", "budget.warning", "workspace.lost", "session.closed")


class Accepted(NamedTuple):
    turn_id: str
    text: str  # unique in its session
    acknowledged: dict[str, int]  # key → the newest version acknowledged before it was sent


class Received(NamedTuple):
    text: str
    held: dict[str, int]  # key → the version that the agent held
    provider: str
    found: dict[str, str]  # the workspace's files
    left: dict[str, str]  # the same, once the turn has made its one change


class Tightening(NamedTuple):
    due: float  # when it was confirmed, or else a lease after its reply
    confirmed: bool
    lifted: float = math.inf  # when the edit that loosens it was first sent


@dataclass
class History:
    accepted: list[Accepted] = field(default_factory=list)  # in the order sent
    received: list[Received] = field(default_factory=list)
    stored: list[dict] = field(default_factory=list)  # the transcript, at the end
    streamed: list[dict] = field(default_factory=list)  # by a reader that kept reconnecting
    delivered: list[dict] = field(default_factory=list)  # to the webhook, without repeats
    asked_for: set[str] = field(default_factory=set)  # reasons for which its user cuts turns short
    has_checkout: bool = False
    switches: bool = False
    tightenings: list[Tightening] = field(default_factory=list)
    loose: list[float] = field(default_factory=list)  # when a process of it had full access
    totals: dict[str, float] = field(default_factory=dict)  # who says → what it has spent

    def endings(self):
        return [(e["turn_id"], e["data"]) for e in self.stored if e["type"] == "turn.ended"]

    def prompts(self):
        """Turn id → what the agent received."""
        by_text = {prompt.text: prompt for prompt in self.received}
        return {turn.turn_id: by_text[turn.text] for turn in self.accepted if turn.text in by_text}


def cost_of(events):
    ends = (event for event in events if event["type"] == "turn.ended")
    return sum(end["data"]["usage"]["cost_usd"] or 0 for end in ends)
