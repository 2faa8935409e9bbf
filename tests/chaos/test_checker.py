import pytest

from tests.chaos.checker import Accepted, History, Received, violations


def history(
    endings=(("t1", "completed", None), ("t2", "completed", None)),
    received=(("one", 0), ("two", 1)),
    stream=list,
):
    """Two turns, with an edit to version 1 acknowledged between them."""
    stored = [
        {"id": n, "type": "turn.ended", "turn_id": turn, "data": {"status": how, "reason": why}}
        for n, (turn, how, why) in enumerate(endings, 1)
    ]
    accepted = [Accepted("t1", "one", {"model": 0}), Accepted("t2", "two", {"model": 1})]
    prompts = [Received(text, {"model": version}) for text, version in received]
    return History(accepted, prompts, stored, stream(stored))


T1, T2 = ("t1", "completed", None), ("t2", "completed", None)
T1_LOST = ("t1", "interrupted", "worker_lost")


@pytest.mark.parametrize(
    "sound",
    [
        history(),
        history(received=[("one", 1), ("two", 2)]),
        history(endings=[T1_LOST, T2]),
        history(endings=[T1_LOST, T2], received=[("two", 1)]),
    ],
)
def test_a_sound_history_passes(sound):
    assert violations(sound) == []


@pytest.mark.parametrize(
    ("rule", "broken"),
    [
        ("ended_once", history(endings=[T1])),
        ("ended_once", history(endings=[T1_LOST, T1, T2])),
        ("ended_fairly", history(endings=[T1, ("t2", "failed", "provider_exited")])),
        ("ended_fairly", history(endings=[T1, T2, ("t3", "completed", None)])),
        ("ended_fairly", history(received=[("one", 0)])),
        ("delivered_once", history(received=[("one", 0), ("one", 0), ("two", 1)])),
        ("delivered_in_order", history(received=[("two", 1), ("one", 1)])),
        ("config_fresh", history(received=[("one", 0), ("two", 0)])),
        ("stream_gapless", history(stream=lambda events: events[1:])),
        ("stream_gapless", history(stream=lambda events: events[:1])),
        ("stream_gapless", history(stream=lambda events: [events[0], *events])),
        ("stream_gapless", history(stream=lambda events: events[::-1])),
        ("stream_gapless", history(stream=lambda events: [{**e, "data": {}} for e in events])),
    ],
)
def test_a_broken_history_is_caught_by_its_own_rule(rule, broken):
    assert [name for name, _ in violations(broken)] == [rule]


def test_a_gap_is_caught_even_if_the_stream_and_the_transcript_agree():
    broken = history()
    broken.stored[-1]["id"] += 1
    assert broken.streamed == broken.stored
    assert [name for name, _ in violations(broken)] == ["stream_gapless"]
