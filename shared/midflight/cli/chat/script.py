"""Chat without a terminal: one line at a time, each finished before the next is read."""

import asyncio
import sys
from contextlib import aclosing, suppress
from typing import Literal

import typer

from midflight import AsyncClient
from midflight.cli.chat.conversation import Conversation, Quit, as_prompt
from midflight.cli.chat.screen import JsonScreen, PlainScreen
from midflight.cli.options import decode
from midflight.cli.output import say
from midflight.errors import ApiError
from midflight.types import Config, Turn

OnApproval = Literal["ask", "allow", "deny"]


def run(
    session_id: str, patch: Config, on_approval: OnApproval, prompt: str | None, as_json: bool
) -> None:
    screen = JsonScreen() if as_json else PlainScreen(replies_only=True)
    chat = Conversation(AsyncClient(), session_id, screen)
    say((f"Session {session_id}", "dim"), stderr=True)
    # Input is read between runs of the loop, where Ctrl-C can break a read that waits.
    with asyncio.Runner() as runner, suppress(Quit):
        try:
            if patch:
                runner.run(chat.configure(patch))
            if prompt is not None:
                runner.run(_take_turn(chat, prompt, on_approval))
                return
            for raw in sys.stdin.buffer:
                line = decode(raw, "Standard input").rstrip("\r\n")
                if (said := as_prompt(line)) is None:
                    runner.run(chat.command(line))
                elif said.strip():
                    runner.run(_take_turn(chat, said, on_approval))
        finally:
            screen.end_line()
            runner.run(chat.client.close())


async def _take_turn(chat: Conversation, prompt: str, on_approval: OnApproval) -> None:
    turn = await chat.session.submit(prompt)
    try:
        async with aclosing(chat.session.follow(turn)) as events:
            async for event in events:
                chat.screen.show(event)
                if event.type == "approval.requested" and on_approval != "ask":
                    await chat.answer(event.data["id"], on_approval)
                if event.type == "turn.ended" and event.data["status"] != "completed":
                    raise typer.Exit(1)
    except asyncio.CancelledError:
        await _withdraw(chat, turn)
        raise


async def _withdraw(chat: Conversation, turn: Turn) -> None:
    """Stop our own turn, and not one of another client's that runs ahead of it."""
    try:
        await chat.session.cancel_turn(turn.id)
    except ApiError as error:
        if error.code != "turn_not_queued":
            raise
        if (await chat.session.turn(turn.id)).status == "running":
            await chat.session.interrupt()
