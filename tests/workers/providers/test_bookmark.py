"""Waiting for a turn to be written down, and noticing that it never was."""

import asyncio

import pytest

from midflight_workers.execution.files import Files
from midflight_workers.providers.process.bookmark import Bookmark
from tests.support.provider_host import until
from tests.support.waiting import DEADLINE
from tests.workers.providers.claude.rig import asyncio_only  # noqa: F401

pytestmark = pytest.mark.anyio


async def test_a_turn_waits_until_its_last_line_is_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(f"{Bookmark.__module__}._PATIENCE_SECONDS", DEADLINE)
    file, looks = tmp_path / "history", []
    file.write_text("began 1\nended 1\nbegan 2\nended 2")
    bookmark = Bookmark(Files(None), lambda: looks.append(file) or file, [])
    moving = asyncio.create_task(bookmark.move_to(["ended", "2"]))
    await until(lambda: len(looks) > 1)
    with file.open("a") as history:
        history.write("\n")
    await moving
    assert await bookmark.loss() is None


async def test_a_line_that_never_came_is_reported_once(tmp_path):
    (file := tmp_path / "history").write_text("ended 1\n")
    bookmark = Bookmark(Files(None), lambda: file, ["ended", "2"])
    assert "cut short" in await bookmark.loss()
    assert await bookmark.loss() is None
