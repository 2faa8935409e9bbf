"""The rules that a session's history must satisfy. No I/O.

Every edit sets its key to a higher version than the last, so "older" is a comparison.
"""

import math
from collections import Counter
from itertools import pairwise

from tests.chaos.history import HOOKED, PROVIDERS, TURN_USD, cost_of

_FULL_DISK = ("No space left on device", "disk is full")


def ended_once(history):
    counts = Counter(turn_id for turn_id, _ in history.endings())
    for turn in history.accepted:
        if counts[turn.turn_id] != 1:
            yield f"{turn.turn_id} ended {counts[turn.turn_id]} times"


def ended_fairly(history):
    """Only a lost worker, a full disk or its own user excuses a turn that did not complete."""
    accepted, prompts = {turn.turn_id for turn in history.accepted}, history.prompts()
    for turn_id, end in history.endings():
        if turn_id not in accepted:
            yield f"{turn_id} was never accepted"
        elif end["status"] == "completed":
            if turn_id not in prompts:
                yield f"{turn_id} completed without reaching the agent"
        elif end["reason"] not in {"worker_lost", *history.asked_for} and not any(
            words in (end["detail"] or "") for words in _FULL_DISK
        ):
            yield f"{turn_id} ended as {end['status']}, {end['reason']}: {end['detail']}"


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
        # A switch comes in one edit with an MCP server, whose version names the provider.
        if history.switches and prompt.provider != PROVIDERS[prompt.held["mcp_servers"] % 2]:
            yield f"{prompt.text!r} ran on {prompt.provider}, with {prompt.held}"


def stream_gapless(history):
    for name, events in (("transcript", history.stored), ("stream", history.streamed)):
        for due, event in enumerate(events, 1):
            if event["id"] != due:
                yield f"the {name} has event {event['id']} where {due} was due"
                return
    if history.streamed != history.stored:
        yield f"{len(history.streamed)} streamed events differ from {len(history.stored)} stored"


def tightened_in_time(history):
    for due, _, lifted in history.tightenings:
        if late := [moment - due for moment in history.loose if due < moment < lifted]:
            yield f"an agent had full access {max(late):.1f} s after a tightening was due"


def files_restored(history):
    """A turn finds what the last one left or, after `workspace.lost`, the last checkpoint."""
    prompts = history.prompts() if history.has_checkout else {}
    on_disk = saved = [{}]  # each lists what the files may be
    completed = {turn_id for turn_id, end in history.endings() if end["status"] == "completed"}
    unsaved = {e["turn_id"] for e in history.stored if e["type"] == "workspace.unsaved"}
    for event in history.stored:
        kind, turn_id = event["type"], event["turn_id"]
        if kind == "turn.started" and (prompt := prompts.get(turn_id)):
            if prompt.found not in on_disk:
                yield f"{turn_id} found {prompt.found}, not one of {on_disk}"
            on_disk = [prompt.left] if turn_id in completed else [prompt.found, prompt.left]
        elif kind == "workspace.lost":
            on_disk = saved
        elif kind == "workspace.saved" or (kind == "turn.ended" and turn_id in completed - unsaved):
            saved = on_disk


def spend_adds_up(history):
    """A turn that was cut short may have been charged, if it reached the agent."""
    prompts = history.prompts()
    for turn_id, end in history.endings():
        fair = [TURN_USD] * (turn_id in prompts) + [0] * (end["status"] != "completed")
        if fair and (end["usage"]["cost_usd"] or 0) not in fair:
            yield f"{turn_id} cost {end['usage']['cost_usd']}, not one of {fair}"
    yield from _disagreements(history.totals, cost_of(history.stored))


def budget_kept(history):
    spent = 0
    for event in history.stored:
        spent += cost_of([event])
        if event["type"] == "turn.started":
            budget = event["data"]["config"].get("budget_usd", math.inf)
            if spent >= budget:
                yield f"{event['turn_id']} started with {spent} of {budget} spent"


def webhooks_delivered(history):
    due = [event for event in history.stored if event["type"] in HOOKED]
    if lost := [event["id"] for event in due if event not in history.delivered]:
        yield f"events {lost} never reached the webhook"
    elif history.delivered != due:
        yield f"the webhook got {[event['id'] for event in history.delivered]}, in that order"


RULES = (
    *(ended_once, ended_fairly, delivered_once, delivered_in_order, config_fresh, stream_gapless),
    *(tightened_in_time, files_restored, spend_adds_up, budget_kept, webhooks_delivered),
)


def violations(history):
    """Pairs of a rule's name and what broke it."""
    return [(rule.__name__, breach) for rule in RULES for breach in rule(history)]


def team_violations(histories, totals):
    """The same, for what the team of all these sessions is said to have spent."""
    spent = sum(cost_of(history.stored) for history in histories)
    return [(spend_adds_up.__name__, breach) for breach in _disagreements(totals, spent)]


def _disagreements(totals, spent):
    for source, total in totals.items():
        if not math.isclose(total or 0, spent):
            yield f"{source} says {total}, but the turns cost {spent}"
