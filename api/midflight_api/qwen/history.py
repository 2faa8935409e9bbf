"""The end of a session's transcript, as `load` returns it."""

from collections.abc import Iterator
from itertools import groupby, takewhile

from sqlalchemy import func, select

from midflight_api.qwen.bodies import Frame, QwenHistory
from midflight_api.qwen.frames import frames_of
from midflight_shared.store.frames import chunk_text, stored_events
from midflight_shared.store.tables.logs import EVENTS
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_MOST_BYTES = 4 * 1024 * 1024
_MOST_BATCHES = 20_000
_CHUNKS = ("agent_message_chunk", "agent_thought_chunk")


def recent_history(tx: Tx, session: SessionRow) -> QwenHistory:
    """Ends at the row's last event, so that a stream from there neither skips nor repeats."""
    start = _start_of_window(tx, session)
    events = stored_events(tx.connection, session.id, start)
    frames: list[Frame] = []
    finished: set[str | None] = {None}
    for event in takewhile(lambda event: event["id"] <= session.last_event_id, events):
        if event["type"] == "reply.discarded":
            _drop_void_chunks(frames, event["turn_id"], event["data"]["after_event_id"])
        else:
            frames += frames_of(session, event)
        if event["type"] == "turn.ended":
            finished.add(event["turn_id"])
    return QwenHistory(
        compacted_replay=list(_compact([f for f in frames if f.get("promptId") in finished])),
        live_journal=[frame for frame in frames if frame.get("promptId") not in finished],
        history_has_more=start > 0,
    )


def _drop_void_chunks(frames: list[Frame], turn_id: str, after: int) -> None:
    def is_void(frame: Frame) -> bool:
        kind = frame["data"].get("update", {}).get("sessionUpdate")
        return (
            kind == "agent_message_chunk"
            and frame.get("promptId") == turn_id
            and frame["id"] > after
        )

    frames[:] = [frame for frame in frames if not is_void(frame)]


def _start_of_window(tx: Tx, session: SessionRow) -> int:
    newest_first = (
        select(EVENTS.c.first_id, func.length(EVENTS.c.frames))
        .where(EVENTS.c.session_id == session.id, EVENTS.c.last_id <= session.last_event_id)
        .order_by(EVENTS.c.last_id.desc())
        .limit(_MOST_BATCHES)
    )
    start, total = session.last_event_id, 0
    for first_id, size in tx.connection.execute(newest_first).all():
        start, total = first_id - 1, total + size
        if total >= _MOST_BYTES:
            break
    return start


def _compact(frames: list[Frame]) -> Iterator[Frame]:
    """Joins each run of text chunks into its last frame."""
    for message, group in groupby(frames, _message_of):
        run = list(group)
        if message:
            text = "".join(chunk_text(frame["data"]["update"]) or "" for frame in run)
            run[-1]["data"]["update"]["content"]["text"] = text
        yield from run[-1:] if message else run


def _message_of(frame: Frame) -> tuple[object, ...] | None:
    """What the chunks of one message have in common."""
    update = frame["data"].get("update", {})
    if update.get("sessionUpdate") not in _CHUNKS or chunk_text(update) is None:
        return None
    return frame.get("promptId"), {**update, "content": None}
