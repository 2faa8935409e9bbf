import random

import pytest
from sqlalchemy import select, update

from midflight_shared.sessions.large_values import PIECE_BYTES, LargeValues
from midflight_shared.store.tables.logs import HISTORY
from midflight_workers.session.writes import NotOwner
from tests.support.servers import shared_postgres

pytestmark = pytest.mark.anyio

LINES = b"".join(random.Random(line).randbytes(500).hex().encode() + b"\n" for line in range(3000))


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database_url(request):
    if request.param == "postgres":
        return shared_postgres().url(shared_postgres().create_database())
    return None


@pytest.fixture
async def file(hosted, puppet):
    """A history of three pieces, saved by a process that has gone."""
    puppet.folder = hosted.folder / "history"
    puppet.folder.mkdir()
    path = puppet.folder / "conversation.jsonl"
    path.write_bytes(LINES)
    await hosted.run()
    sizes = hosted.read(lambda tx: tx.connection.scalars(select(HISTORY.c.size)).all())
    assert sum(sizes) == len(LINES), "it is saved by the time the turn has ended"
    assert max(sizes) <= PIECE_BYTES
    await hosted.release()
    return path


@pytest.fixture
def fetched(monkeypatch):
    sizes, fetch = [], LargeValues.fetch

    async def counting(self, name, pieces):
        async for content in fetch(self, name, pieces):
            sizes.append(len(content))
            yield content

    monkeypatch.setattr(LargeValues, "fetch", counting)
    return sizes


@pytest.mark.parametrize(
    ("on_disk", "pieces", "expected"),
    [
        pytest.param(LINES, 0, LINES, id="whole"),
        pytest.param(LINES + b"more\n", 0, LINES + b"more\n", id="longer"),
        pytest.param(LINES[:-10], 1, LINES, id="shorter"),
        pytest.param(b"another" + LINES, 3, LINES, id="different"),
    ],
)
async def test_only_what_the_disk_lacks_is_fetched(
    hosted, file, fetched, on_disk, pieces, expected
):
    file.write_bytes(on_disk)
    await hosted.run()
    assert len(fetched) == pieces
    assert file.read_bytes() == expected


@pytest.mark.parametrize("kept", [True, False])
async def test_pieces_stored_without_a_digest_are_fetched_once(hosted, file, fetched, kept):
    as_released = update(HISTORY).values(size=None, digest=None)
    await hosted.node.write(lambda tx: tx.connection.execute(as_released))
    if not kept:
        file.unlink()
    for _ in range(2):
        await hosted.run()
        await hosted.release()
    assert sum(fetched) == len(LINES)
    assert file.read_bytes() == LINES


async def test_a_rewritten_file_replaces_what_was_saved_less_its_unfinished_line(hosted, file):
    await hosted.run()
    rewritten = LINES[: 1500 * 1001] + b"new\n"
    file.write_bytes(rewritten + b"unfinish")
    await hosted.release()
    file.unlink()
    await hosted.run()
    assert file.read_bytes() == rewritten


async def test_a_former_owner_cannot_store_a_piece(hosted):
    store = LargeValues(hosted.node, hosted.read(lambda tx: tx.session(hosted.id)), HISTORY)
    await hosted.change(epoch=7)
    with pytest.raises(NotOwner):
        await store.put("late", 0, b"late")
    assert await store.names() == []
