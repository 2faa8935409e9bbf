"""A conversation that moves to a worker with an empty data folder and an empty home."""

import pytest

from tests.real.chat import lacks
from tests.support.model_server import Say


@pytest.fixture
def doomed(mortal):
    """The cluster's only worker."""
    return mortal.workers[-1]


def test_a_worker_killed_as_a_turn_ends_loses_none_of_it(open_chat, mortal, doomed, program):
    first, second = program.models
    chat = open_chat(mortal, model=first, instructions="Be terse")
    chat.run(Say("first reply"), prompt="first prompt")
    chat.edit(instructions="Be florid")
    chat.run(Say("second reply"), prompt="second prompt")
    saved = f"SELECT start, sealed FROM history WHERE session_id = '{chat.id}'"
    earlier = mortal.sql(saved)
    chat.edit(model=second, effort="high")
    with chat.api.follow(chat.id, after=chat.session["last_event_id"]) as stream:
        chat.begin(Say("last reply"), prompt="last prompt")
        stream.until("turn.ended")
        doomed.kill()
    assert set(earlier) < set(mortal.sql(saved)), "the history grows by pieces"

    mortal.add_worker()
    request = chat.run()
    said = [f"{n} {what}" for n in ("first", "second", "last") for what in ("prompt", "reply")]
    assert lacks(request, *said, "Be florid", "Be terse") == ["Be terse"]
    assert (request.model, request.effort) == (second, "high")
    assert not chat.events("context.lost")


def test_history_that_is_missing_cut_or_damaged_is_reported(open_chat, mortal, doomed):
    gone, cut, damaged = chats = [open_chat(mortal) for _ in range(3)]
    for chat in chats:
        chat.run(Say("first reply"))
    [(last_kept,)] = mortal.sql(f"SELECT max(start) FROM history WHERE session_id = '{cut.id}'")
    cut.run(Say("last reply"))
    doomed.drain()
    mortal.sql(f"DELETE FROM history WHERE session_id = '{gone.id}'")
    mortal.sql(f"DELETE FROM history WHERE session_id = '{cut.id}' AND start > {last_kept}")
    mortal.sql(f"UPDATE history SET sealed = zeroblob(40) WHERE session_id = '{damaged.id}'")

    mortal.add_worker()
    for chat in (gone, damaged):
        assert lacks(chat.run(), "first reply") == ["first reply"]
    assert lacks(cut.run(), "first reply", "last reply") == ["last reply"]
    assert [len(chat.events("context.lost")) for chat in chats] == [1, 1, 1]
