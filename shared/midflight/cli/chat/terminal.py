"""Chat in a terminal. The input line stays open under the reply, so commands work mid-turn."""

import asyncio
import time
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from typing import Any, Literal

from prompt_toolkit import ANSI, Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import TextArea

from midflight import AsyncClient
from midflight.cli.chat.attachments import Attachments
from midflight.cli.chat.conversation import COMMANDS, PICKERS, Conversation, Quit, as_prompt
from midflight.cli.chat.script import OnApproval
from midflight.cli.chat.scrollback import Scrollback, render
from midflight.cli.output import Part, explain, harmless, say, shown, text
from midflight.errors import ApiError, MidflightError
from midflight.types import Approval, Config, Decision, Session

REPLAYED_EVENTS = 2000
LIVE_ROWS = 8
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
ANSWERS: dict[str, Decision] = {"y": "allow", "yes": "allow", "n": "deny", "no": "deny"}

WhileBusy = Literal["queue", "steer"]


def run(
    session_id: str,
    patch: Config,
    attachments: Attachments,
    on_approval: OnApproval,
    while_busy: WhileBusy,
) -> None:
    async def converse() -> None:
        async with AsyncClient() as client:
            session = await client.session(session_id).get()
            terminal = Terminal(client, session, attachments, on_approval, while_busy)
            session = await terminal.run(patch)
        if session.status != "closed":
            doing = "is still working" if _is_busy(session) else "stays open"
            say((f"\nThe session {doing}: midflight chat -s {session_id}", "dim"))

    asyncio.run(converse())


def _is_busy(session: Session) -> bool:
    return session.status in ("running", "waiting") or session.queued_turns > 0


class CommandCompleter(Completer):
    def __init__(self, chat: Conversation) -> None:
        self._chat = chat

    def get_completions(self, document: Document, _: CompleteEvent) -> list[Completion]:
        typed = document.text_before_cursor
        return [
            Completion(name, -len(typed), display_meta=words)
            for name, words in COMMANDS.items()
            if typed and name.startswith(typed)
        ]

    async def get_completions_async(
        self, document: Document, event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for completion in self.get_completions(document, event):
            yield completion
        name, space, start = document.text_before_cursor.replace("/now ", "/", 1).partition(" ")
        if space and name in PICKERS:
            with suppress(MidflightError):
                for value in (await self._chat.choices(PICKERS[name]))[0]:
                    if value.startswith(start):
                        yield Completion(harmless(value), -len(start))


class Terminal:
    def __init__(
        self,
        client: AsyncClient,
        session: Session,
        attachments: Attachments,
        on_approval: OnApproval,
        while_busy: WhileBusy,
    ) -> None:
        self._screen = Scrollback(self._redraw)
        self._chat = Conversation(client, session.id, self._screen, attachments)
        self._session = session
        self._on_approval = on_approval
        self._while_busy = while_busy
        self._waiting: list[Approval] = []
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        self._unhandled = 0
        self._quit_armed = False
        self._out_of_touch = False
        self._app = self._build()

    async def run(self, patch: Config) -> Session:
        """Chat until the user leaves, and return the session as last seen."""
        who = self._session.agent or self._session.provider
        self._remark(("midflight", "bold"), f" · {who} · ", (self._session.id, "dim"))
        self._remark(("Type a prompt, or /help. Commands work while a reply runs.", "dim"))
        try:
            await self._chat.prepare(patch)
            await self._app.run_async(pre_run=self._start)
        finally:
            self._screen.end_line()
            print(self._screen.take_finished(), end="", flush=True)
        await self._refresh()
        return self._session

    def _start(self) -> None:
        for work in (self._watch(), self._handle_lines(), self._tick()):
            self._app.create_background_task(self._exit_after(work))

    async def _exit_after(self, work: Coroutine[Any, Any, None]) -> None:
        failure = None
        try:
            await work
        except Quit:
            pass
        except Exception as error:
            failure = error
        if not self._app.is_done:
            self._app.exit(exception=failure) if failure else self._app.exit()

    async def _watch(self) -> None:
        await self._refresh()
        after = max(0, self._session.last_event_id - REPLAYED_EVENTS)
        if after:
            self._remark(("Earlier events: midflight sessions transcript", "dim"))
        async with aclosing(self._chat.session.events(after=after)) as events:
            async for event in events:
                if event.type != "update" and event.id > self._session.last_event_id:
                    await self._refresh()  # first, so that a question on screen can be answered
                self._screen.show(event)
                if event.type == "turn.started":
                    self._chat.turn_on_screen = event.turn_id
                elif event.type == "turn.ended" and event.turn_id == self._chat.turn_on_screen:
                    self._chat.turn_on_screen = None

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(0.1)
            if self._out_of_touch:
                await asyncio.sleep(1)
                await self._refresh()
            elif _is_busy(self._session):
                self._redraw()

    async def _refresh(self) -> None:
        """Read the state behind the status line. If that fails, `_tick` tries again."""
        try:
            session = await self._chat.session.get()
            waiting = []
            if session.status == "waiting":
                waiting = await self._chat.client.approvals(session_id=session.id)
            if session.last_event_id >= self._session.last_event_id:
                self._session, self._waiting = session, waiting
            if self._on_approval != "ask":
                for approval in waiting:
                    if not approval.questions:  # those are for the person who is here
                        await self._chat.answer(approval.id, self._on_approval)
            self._out_of_touch = False
        except MidflightError:
            self._out_of_touch = True
        self._redraw()

    async def _handle_lines(self) -> None:
        """One at a time, so that a prompt typed after /model runs under that model."""
        while True:
            line = await self._lines.get()
            await self._attempt(self._handle(line))
            self._unhandled -= 1

    async def _handle(self, line: str) -> None:
        prompt = as_prompt(line)
        may_steer = self._while_busy == "steer" and not line.lstrip().lower().startswith("/queue ")
        if prompt is None:
            await self._chat.command(line)
        elif not (may_steer and self._chat.turn_on_screen and await self._steered(prompt)):
            await self._submit(prompt)

    async def _steered(self, prompt: str) -> bool:
        try:
            await self._chat.steer(prompt)
        except ApiError as error:
            if error.code not in ("turn_not_running", "unsupported_steer"):
                raise
            self._remark(("  That reply cannot be steered, so this is a new prompt.", "dim"))
            return False
        return True

    async def _submit(self, prompt: str) -> None:
        ahead = _is_busy(self._session)
        await self._chat.submit(prompt)
        if ahead:
            self._remark((f"  queued: {shown(prompt)}", "dim"))

    async def _attempt(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except MidflightError as error:
            self._remark(*explain(error))
        await self._refresh()

    def _enqueue(self, line: str) -> None:
        self._unhandled += 1
        self._lines.put_nowait(line)

    def _accept(self, buffer: Buffer) -> bool:
        decision = ANSWERS.get(buffer.text.strip().lower())
        if decision and self._waiting and not self._waiting[0].questions:
            # The answer is for the call that was on screen, whatever is waiting by then.
            answer = self._chat.answer(self._waiting.pop(0).id, decision)
            self._app.create_background_task(self._attempt(answer))
        elif buffer.text.strip():
            if as_prompt(buffer.text) is None:
                self._remark((f"\n> {buffer.text}", "dim"))
            self._enqueue(buffer.text)
        self._quit_armed = False
        return False

    def _interrupt(self) -> None:
        if _is_busy(self._session) and not self._out_of_touch:
            self._app.create_background_task(self._attempt(self._chat.command("/stop")))
        elif self._unhandled and not self._quit_armed:  # a prompt may be on its way
            self._enqueue("/stop")
            self._quit_armed = True
        elif self._app.current_buffer.text:
            self._app.current_buffer.reset()
        elif self._quit_armed:
            self._app.exit()
        else:
            self._quit_armed = True

    def _remark(self, *parts: Part) -> None:
        self._screen.remark(text(*parts))

    def _redraw(self) -> None:
        self._app.invalidate()

    def _print_finished(self, app: Application[None]) -> None:
        # Not `run_in_terminal`: it leaves raw mode, which echoes keys into the reply.
        if finished := self._screen.take_finished():
            app.renderer.erase(leave_alternate_screen=False)
            app.output.write_raw(finished)
            app.output.flush()

    def _status(self) -> ANSI:
        session = self._session
        held = {**(session.observed.defaults if session.observed else {}), **session.config}
        parts: list[Part] = []
        if self._out_of_touch:
            parts.append(("reconnecting…", "red"))
        elif self._waiting and self._waiting[0].questions:
            parts.append(("Reply with /answer NUMBER or TEXT, or /deny", "bold yellow"))
        elif self._waiting:
            title = shown(self._waiting[0].tool_call.get("title") or "this call", 40)
            parts.append((f"Allow {title}? y/n", "bold yellow"))
        elif _is_busy(session):
            spinner = SPINNER[int(time.monotonic() * 10) % len(SPINNER)]
            parts += [(f"{spinner} working", "cyan"), (" (Ctrl-C stops)", "dim")]
        else:
            parts.append(("Ctrl-C again to leave" if self._quit_armed else session.status, "dim"))
        for key in PICKERS.values():
            if key in session.drift:
                parts += [(" · ", "dim"), (f"{shown(held.get(key))} (pending)", "yellow")]
            elif held.get(key):
                parts.append((f" · {shown(held[key])}", "dim"))
        rows = [*self._screen.unfinished(LIVE_ROWS), "", render(text(*parts), soft_wrap=True)]
        return ANSI("\n".join(rows).removesuffix("\n"))

    def _build(self) -> Application[None]:
        box = TextArea(
            prompt=[("bold ansigreen", "> ")],
            completer=CommandCompleter(self._chat),
            accept_handler=self._accept,
            dont_extend_height=True,
        )
        keys = KeyBindings()
        keys.add("enter")(lambda _: box.buffer.validate_and_handle())
        keys.add("escape", "enter")(lambda _: box.buffer.insert_text("\n"))
        keys.add("c-c")(lambda _: self._interrupt())
        keys.add("<sigint>")(lambda _: self._interrupt())
        keys.add("c-d", filter=Condition(lambda: not box.text))(lambda _: self._enqueue("/quit"))
        status = Window(FormattedTextControl(self._status), dont_extend_height=True)
        app: Application[None] = Application(
            Layout(HSplit([status, box, CompletionsMenu(max_height=8)]), box),
            key_bindings=keys,
            erase_when_done=True,
            min_redraw_interval=0.02,
            before_render=self._print_finished,
        )
        if isinstance(app.output, Vt100_Output):
            app.output.enable_cpr = False  # the layout needs no cursor position, so ask for none
        return app
