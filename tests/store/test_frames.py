import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from midflight.types import Event
from midflight_shared.store.frames import Batch, encode_data, event_lines, frame

LIMIT = 1024

any_text = st.text(st.characters() | st.sampled_from("\x00\n\ud800\u2028"))
long_text = st.builds(str.__mul__, any_text, st.integers(1, 500))
values = st.recursive(
    st.none() | st.integers() | st.floats() | long_text,
    lambda inner: st.lists(inner) | st.dictionaries(any_text, inner),
    max_leaves=8,
)


def events_of(frames):
    return [Event.model_validate_json(line) for line in event_lines(frames)]


def batch_of(*datas, last_id):
    return frame([(b"update", b"null", encode_data(data, LIMIT)) for data in datas], last_id, 0)


@given(values)
def test_whatever_an_agent_says_is_one_readable_event_within_the_limit(value):
    frames = batch_of({"sessionUpdate": "x", "value": value}, last_id=1).frames
    [event] = events_of(frames)
    assert event.data["sessionUpdate"] == "x"
    assert event.truncated == ("truncated" in event.data)
    assert len(frames) <= LIMIT


@given(st.integers(0, 12))
def test_a_batch_is_served_from_any_cursor(cursor):
    batch = Batch.unpack(batch_of(*[{"text": "a\n\nb c"}] * 5, last_id=10).pack())
    assert [event.id for event in events_of(batch.after(cursor))] == [
        *range(max(cursor, 5) + 1, 11)
    ]


def test_events_that_wait_for_a_commit_take_about_their_length_in_memory():
    tracemalloc.start()
    try:
        waiting = [encode_data({"text": "x" * 100}, LIMIT) for _ in range(2000)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 4 * sum(map(len, waiting))
