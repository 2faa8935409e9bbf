"""What one session's users and agent saw, and the rules that it must satisfy. No I/O.

Every edit sets its key to a higher version than the last, so "older" is a comparison.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

# No fault excuses any other ending.
FAIR_ENDINGS = {("completed", None), ("interrupted", "worker_lost")}


class Accepted(NamedTuple):
    turn_id: str
    text: str  # unique in its session
    acknowledged: dict[str, int]  # key → the newest version acknowledged before it was sent


class Received(NamedTuple):
    text: str
    held: dict[str, int]  # key → the version that the agent held


@dataclass
class History:
    accepted: list[Accepted] = field(default_factory=list)  # in the order sent
    received: list[Received] = field(default_factory=list)
    stored: list[dict] = field(default_factory=list)  # the transcript, at the end
    streamed: list[dict] = field(default_factory=list)  # by a reader that kept reconnecting

    def endings(self):
        return [
            (event["turn_id"], (event["data"]["status"], event["data"]["reason"]))
            for event in self.stored
            if event["type"] == "turn.ended"
        ]


def ended_once(history):
    counts = Counter(turn_id for turn_id, _ in history.endings())
    for turn in history.accepted:
        if counts[turn.turn_id] != 1:
            yield f"{turn.turn_id} ended {counts[turn.turn_id]} times"


def ended_fairly(history):
    texts = {turn.turn_id: turn.text for turn in history.accepted}
    received = {prompt.text for prompt in history.received}
    for turn_id, ending in history.endings():
        if turn_id not in texts:
            yield f"{turn_id} was never accepted"
        elif ending not in FAIR_ENDINGS:
            yield f"{turn_id} ended as {ending}"
        elif ending[0] == "completed" and texts[turn_id] not in received:
            yield f"{turn_id} completed without reaching the agent"


def delivered_once(history):
    for text, count in Counter(prompt.text for prompt in history.received).items():
        if count > 1:
            yield f"{text!r} reached the agent {count} times"


def delivered_in_order(history):
    places = {turn.text: place for place, turn in enumerate(history.accepted)}
    for earlier, later in pairwise(p.text for p in history.received if p.text in places):
        if places[earlier] > places[later]:
            yield f"{earlier!r} overtook {later!r}"


def config_fresh(history):
    acknowledged = {turn.text: turn.acknowledged for turn in history.accepted}
    for prompt in history.received:
        for key, version in acknowledged.get(prompt.text, {}).items():
            if prompt.held[key] < version:
                yield f"{prompt.text!r} ran with {key} {prompt.held[key]}, not {version} or later"


def stream_gapless(history):
    for name, events in (("transcript", history.stored), ("stream", history.streamed)):
        for due, event in enumerate(events, 1):
            if event["id"] != due:
                yield f"the {name} has event {event['id']} where {due} was due"
                return
    if history.streamed != history.stored:
        yield f"{len(history.streamed)} streamed events differ from {len(history.stored)} stored"


RULES = (ended_once, ended_fairly, delivered_once, delivered_in_order, config_fresh, stream_gapless)


def violations(history):
    """Pairs of a rule's name and what broke it."""
    return [(rule.__name__, breach) for rule in RULES for breach in rule(history)]
