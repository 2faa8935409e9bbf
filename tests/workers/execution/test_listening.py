"""Pipes are read at once while few speak, and in rounds while many do."""

import asyncio
import contextvars
import os
from contextlib import ExitStack

import pytest

from midflight_workers.execution import listening
from midflight_workers.execution.pipes import Output
from tests.support.waiting import DEADLINE

WHOSE = contextvars.ContextVar("whose")


class Speaker:
    def __init__(self, stack, name):
        reading, self._writing = os.pipe()
        stack.callback(os.close, self._writing)
        self.heard = asyncio.Queue()
        WHOSE.set(name)
        self.output = Output(os.fdopen(reading, "rb"), self._hear)
        stack.callback(self.output.close)

    def _hear(self, chunk):
        self.heard.put_nowait((WHOSE.get(), chunk))

    def say(self, chunk):
        os.write(self._writing, chunk)

    async def next(self):
        return await asyncio.wait_for(self.heard.get(), DEADLINE)

    async def is_heard(self, chunk):
        self.say(chunk)
        return (await self.next())[1] == chunk


@pytest.fixture
def three(monkeypatch):
    """Runs a scenario with three speakers. A round outlasts it, unless it is given a length."""

    def run(scenario, round_seconds=10 * DEADLINE):
        async def with_speakers():
            with ExitStack() as stack:
                await scenario(*(Speaker(stack, name) for name in "abc"))

        monkeypatch.setattr(listening, "_ROUND_SECONDS", round_seconds)
        asyncio.run(with_speakers())

    return run


def test_two_that_speak_never_wait_for_a_round(three):
    async def scenario(a, b, _):
        for _ in range(5):
            assert await a.is_heard(b"one") and await b.is_heard(b"two")

    three(scenario)


def test_once_three_have_spoken_the_rest_waits_for_the_next_round(three):
    async def scenario(a, b, c):
        assert await a.is_heard(b"1") and await b.is_heard(b"1") and await c.is_heard(b"1")
        a.say(b"2")
        await asyncio.sleep(0.05)
        assert a.heard.empty()
        a.output.drain()  # as at its exit
        assert (await a.next())[1] == b"2"

    three(scenario)


def test_each_round_reads_every_pipe_in_its_own_context(three):
    async def scenario(*speakers):
        for chunk in (b"1", b"2", b"3"):
            for speaker in speakers:
                speaker.say(chunk)
            assert [await s.next() for s in speakers] == [(name, chunk) for name in "abc"]

    three(scenario, round_seconds=0.01)


def test_a_flood_is_not_held_up_by_rounds(three):
    async def scenario(a, b, c):
        assert await a.is_heard(b"1") and await b.is_heard(b"1")
        for _ in range(3):
            assert await c.is_heard(b"x" * 16_384)

    three(scenario)
