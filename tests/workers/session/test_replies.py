import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from midflight_shared.sessions import replies
from midflight_shared.sessions.replies import MOST_CHARACTERS, PIECE_CHARACTERS
from midflight_workers.session.reply import ReplyText


def replay(events):
    """The text, as a reader of the events would put it together."""
    chunks = {}
    for event in events:
        if event["type"] == "update":
            chunks[event["id"]] = event["data"]["content"]["text"]
        elif event["type"] == "reply.discarded":
            chunks = {at: t for at, t in chunks.items() if at <= event["data"]["after_event_id"]}
    return "".join(chunks.values())


@pytest.mark.anyio
async def test_messages_are_parted_and_a_discarded_one_is_gone_while_running_too(hosted, puppet):
    done = asyncio.Event()

    async def retry(self):
        for message, said in [("a", "Let me "), ("a", "look."), ("b", ""), ("c", '{"verdict": "r')]:
            self.host.begin_message(message)
            self.say(said)
        self.host.discard_message("c")
        self.host.discard_message("unknown")
        self.host.begin_message("d")
        self.say("# Report")
        await done.wait()

    puppet.act = retry
    running = await hosted.wait(await hosted.prompt(), lambda turn: "Report" in turn.text)
    done.set()
    ended = await hosted.wait(running, lambda turn: turn.ended_at)
    for turn in (running, ended):
        assert (turn.text, turn.final_text) == ("Let me look.\n\n# Report", "# Report")
    assert replay(hosted.events()) == ended.text
    assert len(hosted.events("reply.discarded")) == 1


@pytest.mark.anyio
async def test_a_running_turn_is_read_whole_from_a_few_of_its_events(hosted, monkeypatch):
    gate = hosted.folder / "gate"
    turn = await hosted.prompt(f"burst 20000 20\necho END\nwait {gate}")
    await hosted.wait(turn, lambda turn: turn.text.endswith("END"))
    parsed, event_lines = [], replies.event_lines
    monkeypatch.setattr(replies, "event_lines", lambda f: parsed.append(len(f)) or event_lines(f))
    running = await hosted.wait(turn, lambda _: True)
    assert sum(parsed) < 2 * replies.SAVE_AFTER_EVENT_BYTES
    assert (running.text, running.text_truncated) == (replay(hosted.events()), False)
    gate.touch()


steps = st.lists(st.tuples(st.sampled_from(["add", "begin", "discard"]), st.integers(0, 3)))


@given(steps)
def test_the_saved_pieces_always_add_up_to_the_text(steps):
    text, saved = ReplyText(), ""
    for place, (step, number) in enumerate(steps):
        if step == "add":
            text.add(str(place % 10) * (number * PIECE_CHARACTERS // 2 + 1))
        elif step == "begin":
            text.begin_message(str(number), "\r\n")
        else:
            text.discard_from(str(number))
        if number % 2:
            start, rest = text.take_unsaved()
            saved = saved[:start] + rest.text
            assert saved == text.reply().text


def test_discarding_the_message_that_passed_the_bound_makes_the_text_whole_again():
    text = ReplyText()
    text.add("kept")
    text.begin_message("long", "\n\n")
    text.add("x" * MOST_CHARACTERS)
    assert (len(text.reply().text), text.reply().truncated) == (MOST_CHARACTERS, True)
    text.discard_from("long")
    assert text.reply() == replies.Reply("kept")


def test_an_emoji_cut_in_two_does_not_shift_the_last_message():
    text = ReplyText()
    text.add("\ud83d")
    text.add("\ude00")
    text.begin_message("last", "\n\n")
    text.add("end")
    assert text.reply() == replies.Reply("\U0001f600\n\nend", final_start=3)
