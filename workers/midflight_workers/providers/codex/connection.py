"""One Codex process: what it says, put in order with what only its history files say."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from midflight_shared.rules.answers import Answer
from midflight_workers.errors import ProviderError
from midflight_workers.execution.threads import off_loop
from midflight_workers.providers.base import Host, Json, Launch
from midflight_workers.providers.codex import approvals
from midflight_workers.providers.codex.history import History
from midflight_workers.providers.codex.journal import Journal
from midflight_workers.providers.codex.reader import Reader
from midflight_workers.providers.process.rpc import RequestId, Rpc, RpcError

# At these, the history is looked at first. Usage is sent when a model call's tools have all run.
_CHECKPOINTS = ("turn/started", "thread/tokenUsage/updated", "turn/completed")
_PATIENCE_SECONDS = 2.0  # for the last look at a history whose volume may have stalled


class Connection:
    """`on_change` is called when the process ends, and when `reader.busy` changes."""

    rpc: Rpc

    def __init__(
        self,
        launch: Launch,
        host: Host,
        history: History,
        reader: Reader,
        on_change: Callable[[], None],
    ) -> None:
        self.reader = reader
        self._launch = launch
        self._host = host
        self._history = history
        self._on_change = on_change
        self._journals: dict[str, Journal] = {}  # by thread
        self._backlog: deque[Callable[[], Awaitable[None]]] = deque()
        self._working: asyncio.Task[None] | None = None
        self._error: ProviderError | None = None
        self._news = asyncio.Event()

    async def spawn(self, argv: Sequence[str], env: Mapping[str, str]) -> None:
        self.rpc = await Rpc.spawn(
            argv,
            env=env,
            launch=self._launch,
            host=self._host,
            on_notification=self._on_notification,
            on_request=self._on_request,
            on_exit=lambda error: self._queue(partial(self._on_exit, error)),
        )

    @property
    def alive(self) -> bool:
        return self.rpc.child.alive and not self._error

    async def close(self, *, force: bool = False) -> None:
        await self.rpc.child.close(force=force)
        await self._caught_up(_PATIENCE_SECONDS)

    async def until(self, condition: Callable[[], bool]) -> None:
        """Raises what ended the process, if that comes first."""
        while not condition():
            if self._error:
                raise self._error
            self._news.clear()
            await self._news.wait()

    def wake(self) -> None:
        """Have `until` look at its condition again."""
        self._news.set()

    def _on_notification(self, method: str, params: Json) -> None:
        if self._working or method in _CHECKPOINTS:
            self._queue(partial(self._read_in_turn, method, params))
        else:
            self._read(method, params)

    async def _on_request(self, method: str, params: Json, request_id: RequestId) -> Json:
        await self._caught_up()
        ask = partial(self._ask, params)
        if method == approvals.QUESTIONS and not self._launch.config.get("questions"):
            return {"answers": {}}  # the model then uses its own judgement
        return await approvals.answer(method, params, request_id, self.reader.calls.open, ask)

    async def _ask(
        self, request: Json, call: Json, name: str | None, questions: list[Json] | None = None
    ) -> Answer:
        """Codex's decisions have no place for a message, so it goes ahead of them as a steer."""
        answer = await self._host.approve(call, name, questions)
        if answer.words_for_model:
            turn = {"threadId": request.get("threadId"), "expectedTurnId": request.get("turnId")}
            words = [{"type": "text", "text": answer.words_for_model}]
            try:
                await self.rpc.call("turn/steer", {**turn, "input": words})
            except RpcError as error:
                detail = f"Codex did not take the approval's message: {error}"
                self._host.notice("message_undelivered", detail)
        return answer

    async def _on_exit(self, error: ProviderError) -> None:
        try:
            for thread in self._journals:
                await self._read_journal(thread)
        finally:
            self._end(error)

    def _end(self, error: ProviderError) -> None:
        self._error = self._error or error
        self.reader.calls.abandon_all()
        self.wake()
        self._on_change()

    def _queue(self, step: Callable[[], Awaitable[None]]) -> None:
        self._backlog.append(step)
        self._working = self._working or asyncio.create_task(self._work_off_backlog())

    async def _work_off_backlog(self) -> None:
        while self._backlog:
            try:
                await self._backlog.popleft()()
            except Exception as error:
                detail = f"cannot follow what Codex wrote ({type(error).__name__}: {error})"
                self._end(ProviderError(detail))
                await self.rpc.child.close(force=True)
        self._working = None

    async def _caught_up(self, patience: float | None = None) -> None:
        if self._working:
            await asyncio.wait([self._working], timeout=patience)

    async def _read_in_turn(self, method: str, params: Json) -> None:
        match method:
            case "turn/started":
                await self._open_journal(params["threadId"], params["turn"]["id"])
            case "thread/tokenUsage/updated":
                total = params["tokenUsage"]["total"].get("totalTokens")
                await self._read_journal(params["threadId"], total)
            case "turn/completed":
                await self._read_journal(params["threadId"])
        self._read(method, params)

    def _read(self, method: str, params: Json) -> None:
        was_busy = self.reader.busy
        match method:
            case "serverRequest/resolved":
                self.rpc.cancel_requests(params["requestId"])
            case _:
                self.reader.read(method, params)
        self.wake()
        if self.reader.busy != was_busy:
            self._on_change()

    async def _open_journal(self, thread: str, turn: str) -> None:
        if thread not in self._journals and (file := await self._file_of(thread)):
            self._journals[thread] = Journal(self._launch.site.files, file, turn)

    async def _file_of(self, thread: str) -> Path | None:
        name = self._history.name
        if thread != self.reader.thread:
            name = None
            with suppress(ProviderError):  # it keeps no history, or the process has ended
                reply = await self.rpc.call("thread/read", {"threadId": thread})
                name = self._history.name_of(reply["thread"].get("path"))
        return self._history.folder / name if name else None

    async def _read_journal(self, thread: str, total_tokens: int | None = None) -> None:
        if journal := self._journals.get(thread):
            for item in await off_loop(journal.read, total_tokens):
                self.reader.read_recorded(thread, item)
