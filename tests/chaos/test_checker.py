from dataclasses import replace

import pytest

from tests.chaos.checker import team_violations, violations
from tests.chaos.history import HOOKED, TURN_USD, Accepted, History, Received, Tightening

EMPTY, ONE, TWO = {}, {"note": "1"}, {"note": "2"}
FIRST = Received("one", {"model": 0, "mcp_servers": 0}, "even", found=EMPTY, left=ONE)
SECOND = Received("two", {"model": 1, "mcp_servers": 1}, "odd", found=ONE, left=TWO)
SAVED, UNSAVED, LOST = ((f"workspace.{what}", "t1", {}) for what in ("saved", "unsaved", "lost"))


def start(turn, **config):
    return "turn.started", turn, {"config": config}


def end(turn, reason=None, cost=TURN_USD, detail=None):
    status = "interrupted" if reason else "completed"
    data = {"status": status, "reason": reason, "detail": detail, "usage": {"cost_usd": cost}}
    return "turn.ended", turn, data


T1, T2 = (start("t1"), SAVED, end("t1")), (start("t2"), end("t2"))
T1_CUT = (start("t1"), end("t1", "worker_lost", cost=None))


def history(events=(*T1, *T2), received=(FIRST, SECOND), stream=list, hook=list, **fields):
    """Two turns, with an edit to version 1 acknowledged between them."""
    stored = [
        {"id": n, "type": kind, "turn_id": turn, "data": data}
        for n, (kind, turn, data) in enumerate(events, 1)
    ]
    accepted = [Accepted("t1", "one", {"model": 0}), Accepted("t2", "two", {"model": 1})]
    delivered = hook([event for event in stored if event["type"] in HOOKED])
    made = History(accepted, list(received), stored, stream(stored), delivered)
    return replace(made, **{"has_checkout": True, "switches": True, **fields})


def finding(files):
    return FIRST, SECOND._replace(found=files)


TIGHTENED = [Tightening(due=10, confirmed=False, lifted=20)]


@pytest.mark.parametrize(
    "sound",
    [
        history(),
        history(received=[FIRST._replace(held=SECOND.held, provider="odd"), SECOND]),
        history([*T1_CUT, *T2]),
        history([*T1_CUT, *T2], finding(EMPTY)),
        history([*T1_CUT, *T2], [SECOND._replace(found=EMPTY)]),
        history([*T1_CUT, LOST, *T2], finding(EMPTY)),
        history([start("t1"), UNSAVED, end("t1"), LOST, *T2], finding(EMPTY)),
        history([*T1, start("t2"), end("t2", "write_failed", detail="No space left on device")]),
        history([*T1, start("t2"), end("t2", "policy_tightened")], asked_for={"policy_tightened"}),
        history([*T1, start("t2", budget_usd=2 * TURN_USD), end("t2")]),
        history(tightenings=TIGHTENED, loose=[9.9, 20.1]),
        history(totals={"the session": 2 * TURN_USD}),
    ],
)
def test_a_sound_history_passes(sound):
    assert violations(sound) == []


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ("ended_once", history(T1)),
        ("ended_once", history([*T1, end("t1"), *T2])),
        ("ended_fairly", history([*T1, start("t2"), end("t2", "provider_exited")])),
        ("ended_fairly", history([*T1, start("t2"), end("t2", "policy_tightened")])),
        ("ended_fairly", history([*T1, start("t2"), end("t2", "write_failed", detail="Locked")])),
        ("ended_fairly", history([*T1, *T2, end("t3")])),
        ("ended_fairly", history(received=[FIRST])),
        ("delivered_once", history(received=[FIRST, FIRST, SECOND])),
        ("delivered_in_order", history(received=[SECOND, FIRST])),
        (
            "config_fresh",
            history(received=[FIRST, SECOND._replace(held=FIRST.held, provider="even")]),
        ),
        ("config_fresh", history(received=[FIRST, SECOND._replace(provider="even")])),
        ("stream_gapless", history(stream=lambda events: events[1:])),
        ("stream_gapless", history(stream=lambda events: events[:1])),
        ("stream_gapless", history(stream=lambda events: [events[0], *events])),
        ("stream_gapless", history(stream=lambda events: events[::-1])),
        ("stream_gapless", history(stream=lambda events: [{**e, "data": {}} for e in events])),
        ("tightened_in_time", history(tightenings=TIGHTENED, loose=[9.9, 10.1])),
        ("files_restored", history(received=finding(EMPTY))),
        ("files_restored", history(received=finding({**ONE, "stray": "0"}))),
        ("files_restored", history([*T1, LOST, *T2], finding(EMPTY))),
        ("files_restored", history([*T1_CUT, LOST, *T2], finding(ONE))),
        ("files_restored", history([start("t1"), UNSAVED, end("t1"), *T2], finding(EMPTY))),
        ("spend_adds_up", history([*T1, start("t2"), end("t2", cost=None)])),
        ("spend_adds_up", history([*T1, start("t2"), end("t2", cost=2 * TURN_USD)])),
        ("spend_adds_up", history([*T1, start("t2"), end("t2", "worker_lost")], [FIRST])),
        ("spend_adds_up", history(totals={"the session": 3 * TURN_USD})),
        ("budget_kept", history([*T1, start("t2", budget_usd=TURN_USD), end("t2")])),
        ("webhooks_delivered", history(hook=lambda events: events[:-1])),
        ("webhooks_delivered", history(hook=lambda events: events[::-1])),
    ],
)
def test_a_broken_history_is_caught_by_its_own_rule(rule, broken):
    assert [name for name, _ in violations(broken)] == [rule]


def test_a_gap_is_caught_even_if_the_stream_and_the_transcript_agree():
    broken = history()
    broken.stored[-1]["id"] += 1
    assert broken.streamed == broken.stored
    assert [name for name, _ in violations(broken)] == ["stream_gapless"]


def test_a_team_must_have_spent_what_its_sessions_have():
    both = [history(), history()]
    assert team_violations(both, {"the team": 4 * TURN_USD}) == []
    assert [name for name, _ in team_violations(both, {"the team": 5 * TURN_USD})] == [
        "spend_adds_up"
    ]
