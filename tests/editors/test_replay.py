from hypothesis import given
from hypothesis import strategies as st

from midflight import Reply, SessionEvent
from midflight.acp.conversation import without_discarded


@given(st.lists(st.tuples(st.sampled_from("ab"), st.none() | st.integers(1, 6)), max_size=30))
def test_a_replay_holds_the_text_that_the_client_keeps(steps):
    events, replies = [], {"a": Reply(), "b": Reply()}
    for number, (turn, back) in enumerate(steps, 1):
        chunk = {"sessionUpdate": "agent_message_chunk", "content": {"text": f"{number} "}}
        kind, data = ("update", chunk)
        if back:
            kind, data = "reply.discarded", {"after_event_id": number - back}
        events.append(SessionEvent(id=number, type=kind, turn_id=turn, at=0, data=data))
        replies[turn].add(events[-1])
    kept = without_discarded(events)
    for turn, reply in replies.items():
        assert "".join(event.text for event in kept if event.turn_id == turn) == reply.text
