"""When a stream turns to SQL. The test hands it the pub/sub messages, so that it can lose some."""

import asyncio
from contextlib import aclosing, closing
from types import SimpleNamespace

from midflight_api.streams import HEARTBEAT, Streams
from midflight_shared.access.tokens import ADMIN
from midflight_shared.settings import Settings
from midflight_shared.store.database import Database
from midflight_shared.store.frames import Batch
from tests.support.sessions import warm
from tests.support.waiting import DEADLINE


class Node:
    def __init__(self, database):
        self.subscriber, self.reads, self._database = self, 0, database

    def listen(self, _channel, listener):
        self.deliver = listener

    def forget(self, _channel):
        del self.deliver

    async def read(self, work):
        self.reads += 1
        return await self._database.read(work)


def test_a_stream_reads_sql_only_once_its_messages_have_stopped(cluster, api, tmp_path):
    session, _ = warm(api)
    row = SimpleNamespace(id=session["id"], closed_at=None)
    settings = Settings(data_dir=tmp_path, database_url=cluster.database_url)

    async def follow(node):
        streams = Streams(node)
        async with aclosing(streams.follow(row, 0, ADMIN)) as stream, asyncio.timeout(DEADLINE):
            assert await anext(stream) == HEARTBEAT
            reading = asyncio.ensure_future(anext(stream))
            while not node.reads:
                await asyncio.sleep(0)
            node.deliver(Batch(1, 1, b"came during the read\n\n").pack())
            stored = await reading
            assert b"turn.ended" in stored
            following = stored.count(b"\n\n") + 1

            api.run(session, "echo unheard")
            await streams.notice_missed_events()
            reading = asyncio.ensure_future(anext(stream))
            await asyncio.sleep(0)
            node.deliver(Batch(following, following, b"heard\n\n").pack())
            assert await reading == b"heard\n\n"
            await streams.notice_missed_events()
            assert node.reads == 1

            await streams.notice_missed_events()
            assert b"unheard" in await anext(stream)

    with closing(Database(settings, lambda _: None, threads=1)) as database:
        asyncio.run(follow(Node(database)))
