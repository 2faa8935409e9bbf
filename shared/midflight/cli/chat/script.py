"""Chat without a terminal: one line at a time, each finished before the next is read."""

import asyncio
from contextlib import aclosing, suppress
from typing import Literal

import typer

from midflight import AsyncClient, Client
from midflight.cli.chat.attachments import Attachments
from midflight.cli.chat.conversation import Conversation, Quit, as_prompt
from midflight.cli.chat.screen import JsonScreen, PlainScreen, WholeReplyScreen
from midflight.cli.options import decode, stdin
from midflight.cli.output import say, stdout_is_terminal
from midflight.types import Config

OnApproval = Literal["ask", "allow", "deny"]


def run(
    session_id: str,
    patch: Config,
    attachments: Attachments,
    on_approval: OnApproval,
    prompt: str | None,
    as_json: bool,
) -> None:
    screen = JsonScreen() if as_json else _screen_for_text(session_id)
    chat = Conversation(AsyncClient(), session_id, screen, attachments)
    say((f"Session {session_id}", "dim"), stderr=True)
    # Input is read between runs of the loop, where Ctrl-C can break a read that waits.
    with asyncio.Runner() as runner, suppress(Quit):
        try:
            runner.run(chat.prepare(patch))
            if prompt is not None:
                runner.run(_take_turn(chat, prompt, on_approval))
                return
            for raw in stdin():
                line = decode(raw, "Standard input").rstrip("\r\n")
                if (said := as_prompt(line)) is None:
                    runner.run(chat.command(line))
                elif said.strip():
                    runner.run(_take_turn(chat, said, on_approval))
        finally:
            screen.end_turn()
            runner.run(chat.client.close())


def _screen_for_text(session_id: str) -> PlainScreen:
    """A pipe cannot take text back, so it is streamed only from ACP, which never discards any."""
    with Client() as client:
        kinds = {provider.name: provider.kind for provider in client.providers()}
        kind = kinds.get(client.session(session_id).get().provider)
    streams = stdout_is_terminal() or kind == "acp"
    return PlainScreen(replies_only=True) if streams else WholeReplyScreen()


async def _take_turn(chat: Conversation, prompt: str, on_approval: OnApproval) -> None:
    turn = await chat.submit(prompt)
    try:
        async with aclosing(chat.session.follow(turn)) as events:
            async for event in events:
                chat.screen.show(event)
                if event.type == "approval.requested" and on_approval != "ask":
                    decision = "deny" if event.data.get("questions") else on_approval
                    await chat.answer(event.data["id"], decision)
                if event.type == "turn.ended" and event.data["status"] != "completed":
                    raise typer.Exit(1)
    except asyncio.CancelledError:
        await chat.session.interrupt(turn.id)
        raise
