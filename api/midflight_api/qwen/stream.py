"""One client's stream of frames."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing

import orjson

from midflight_api.qwen.attach import epoch_of
from midflight_api.qwen.bodies import Frame
from midflight_api.qwen.frames import Json, frames_of, notice
from midflight_api.streams import HEARTBEAT, Streams
from midflight_shared.access.callers import Caller
from midflight_shared.encoding import encode
from midflight_shared.store.frames import event_lines
from midflight_shared.store.tables.sessions import SessionRow

# The SDK's `prompt()` hangs if a turn's last frame overtakes the 202, which another node may be
# sending. So that frame leaves no sooner than this after the turn was accepted.
_SHORTEST_TURN_SECONDS = 0.25


class FrameStream:
    def __init__(self, session: SessionRow, cursor: int | None, epoch: str | None) -> None:
        self._session = session
        self._cursor = session.last_event_id if cursor is None else cursor
        self._replaying = cursor is not None
        self._replayed = 0
        self._opened_at = time.monotonic()
        self._accepted_at: dict[str, float] = {}
        self._unsent: list[Frame] = []
        foreign = self._replaying and epoch not in (None, epoch_of(session))
        if foreign or self._cursor > session.last_event_id:
            gap = {"lastDeliveredId": min(self._cursor, 2**53), "earliestAvailableId": 1}
            self._unsent.append(notice("state_resync_required", reason="epoch_reset", **gap))
            self._cursor = 0
        self._notice_end_of_replay()

    async def follow(self, streams: Streams, caller: Caller) -> AsyncIterator[bytes]:
        closed = False
        async with aclosing(streams.follow(self._session, self._cursor, caller)) as chunks:
            async for chunk in chunks:
                arrived_at = time.monotonic()
                for event in () if chunk == HEARTBEAT else map(orjson.loads, event_lines(chunk)):
                    if (wait := self._seconds_to_hold(event, arrived_at)) > 0:
                        yield self._take()
                        await asyncio.sleep(wait)
                    self._add(event)
                    closed = event["type"] == "session.closed"
                yield self._take()
        if not closed:
            reason = "server_shutdown" if streams.closing else "token_revoked"
            yield _sse(notice("client_evicted", reason=reason, droppedAfter=self._cursor))

    def _seconds_to_hold(self, event: Json, arrived_at: float) -> float:
        if event["type"] == "turn.queued" and event["id"] > self._session.last_event_id:
            self._accepted_at[event["turn_id"]] = arrived_at
        if event["type"] != "turn.ended":
            return 0
        accepted_at = self._accepted_at.pop(event["turn_id"], self._opened_at)
        return accepted_at + _SHORTEST_TURN_SECONDS - time.monotonic()

    def _add(self, event: Json) -> None:
        frames = frames_of(self._session, event)
        self._unsent += frames
        self._replayed += len(frames)
        self._cursor = event["id"]
        if event["type"] != "session.closed":  # which is always the last frame
            self._notice_end_of_replay()

    def _notice_end_of_replay(self) -> None:
        if self._replaying and self._cursor >= self._session.last_event_id:
            self._replaying = False
            done = {"replayedCount": self._replayed, "lastReplayedEventId": self._cursor}
            self._unsent.append(notice("replay_complete", **done))

    def _take(self) -> bytes:
        frames, self._unsent = self._unsent, []
        return b"".join(map(_sse, frames)) or HEARTBEAT


def _sse(frame: Frame) -> bytes:
    id_line = b"id: %d\n" % frame["id"] if "id" in frame else b""
    return b"%bevent: %b\ndata: %b\n\n" % (id_line, frame["type"].encode(), encode(frame))
