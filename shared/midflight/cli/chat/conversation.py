"""The /commands, which work alike in a terminal and in a pipe."""

from typing import Any

import typer

from midflight import AsyncClient
from midflight.cli import options
from midflight.cli.chat.attachments import Attachments
from midflight.cli.chat.screen import Screen
from midflight.cli.config import CONFIG_HEADERS, config_rows, outcome_rows
from midflight.cli.output import table, text
from midflight.cli.patches import parse_patch
from midflight.cli.questions import read_answers
from midflight.cli.repositories import CHANGE_HEADERS, change_rows
from midflight.errors import ApiError, MidflightError, ReconfigureFailed
from midflight.types import Approval, Config, Decision, Turn, When

PICKERS = {
    "/model": "model",
    "/effort": "effort",
    "/mode": "permission_mode",
    "/provider": "provider",
}
COMMANDS = {
    "/model": "List the models, or switch: /model NAME",
    "/effort": "List the efforts, or switch: /effort NAME",
    "/mode": "List the permission modes, or switch: /mode NAME",
    "/provider": "List the providers, or go on with another: /provider NAME",
    "/now": "Switch inside the running reply: /now model NAME",
    "/set": "Change any config key: /set KEY=VALUE",
    "/config": "Show the desired config beside what the agent holds",
    "/attach": "Put a file in the workspace, and name it in the next prompt: /attach FILE",
    "/diff": "List the files that have changed in the repository",
    "/publish": "Commit, and push the session's branch: /publish MESSAGE",
    "/steer": "Tell the running reply more: /steer TEXT",
    "/queue": "Send a prompt after the running reply: /queue TEXT",
    "/allow": "Allow the waiting tool call (or y), and say why if you like",
    "/always": "Allow it, and the same call for the rest of the session",
    "/deny": "Deny the waiting tool call (or n) or question, and say why if you like",
    "/answer": "Answer the waiting questions: /answer NUMBER or TEXT, with | between two",
    "/stop": "Interrupt the reply (or Ctrl-C)",
    "/close": "End the session for good",
    "/quit": "Leave; the session lives on (or Ctrl-D)",
    "/help": "Show this. Start a prompt with // to send a leading /",
}


class Quit(Exception):
    """The user is done."""


def as_prompt(line: str) -> str | None:
    """The prompt that a line holds, or None if it is a command. `/etc/hosts is…` is a prompt."""
    start = line.lstrip()
    name, _, rest = start.partition(" ")
    if name.lower() == "/queue" and rest.strip():
        return rest
    if start.startswith("//"):
        return start[1:]
    return None if start.startswith("/") and "/" not in start.split()[0][1:] else line


class Conversation:
    def __init__(
        self, client: AsyncClient, session_id: str, screen: Screen, attachments: Attachments
    ) -> None:
        self.client = client
        self.session = client.session(session_id)
        self.screen = screen
        self.turn_on_screen: str | None = None
        self._attachments = attachments

    async def prepare(self, patch: Config) -> None:
        """Carry out the command line's options."""
        if patch:
            await self.configure(patch)
        await self._upload()

    async def submit(self, prompt: str) -> Turn:
        return await self.session.submit(self._attachments.mention_in(prompt))

    async def command(self, line: str, when: When = "auto") -> None:
        """Carry out a command, or raise why it was not carried out in full."""
        name, *rest = line.split(maxsplit=1)
        name, argument = name.lower(), "".join(rest).strip()
        if name in PICKERS and argument:
            await self.configure(await self._patch(f"{PICKERS[name]}={argument}"), when)
        elif name in PICKERS:
            await self._list_choices(PICKERS[name])
        elif name == "/set":
            await self.configure(await self._patch(argument), when)
        elif name == "/now" and argument:
            await self.command(("/set " if "=" in argument else "/") + argument.lstrip("/"), "now")
        elif name == "/config":
            self.screen.remark(table(CONFIG_HEADERS, config_rows(await self.session.get())))
        elif name in ("/attach", "/publish", "/steer", "/queue", "/answer") and not argument:
            raise MidflightError(f"{COMMANDS[name]}.")
        elif name == "/attach":
            self._attachments.add(argument)
            await self._upload()
        elif name == "/diff":
            rows = change_rows(await self.session.diff())
            self.screen.remark(
                table(CHANGE_HEADERS, rows) if rows else text("Nothing has changed.")
            )
        elif name == "/publish":
            pushed = await self.session.publish(argument)
            self.screen.remark(text((f"Pushed {pushed.commit} to {pushed.branch}", "green")))
        elif name == "/steer":
            await self.steer(argument)
        elif name in ("/allow", "/always", "/deny"):
            decision: Decision = "deny" if name == "/deny" else "allow"
            scope = "session" if name == "/always" else "once"
            waiting = await self._waiting()
            await self.answer(waiting.id, decision, message=argument or None, scope=scope)
        elif name == "/answer":
            await self._answer_questions(argument)
        elif name == "/stop":
            await self.session.interrupt(self.turn_on_screen)
        elif name == "/close":
            await self.session.close()
            raise Quit
        elif name in ("/quit", "/exit"):
            raise Quit
        elif name in ("/help", "/now"):
            self.screen.remark(table(["", ""], ([(c, "cyan"), w] for c, w in COMMANDS.items())))
        else:
            raise MidflightError(f"There is no command {name}. /help lists them.")

    async def configure(self, patch: Config, when: When = "auto") -> None:
        try:
            result = await self.session.configure(patch, when=when)
        except ReconfigureFailed as error:
            result = error.result
        for key, value, bucket, reason in outcome_rows(patch, result):
            why = (f". {reason}" if reason else "", "dim")
            self.screen.remark(text(f"  {key} = {value}: ", bucket or "", why))
        for key, doubt in result.warnings.items():
            self.screen.remark(text((f"! {key}: {doubt}", "yellow")))
        if missed := result.unsupported + result.failed:
            raise MidflightError(f"Not in force: {', '.join(missed)}.")

    async def steer(self, prompt: str) -> None:
        if not self.turn_on_screen:
            raise MidflightError("No reply is running.")
        await self.session.steer(self.turn_on_screen, prompt)

    async def answer(self, approval_id: str, decision: Decision, **more: Any) -> None:
        try:
            answered = await self.client.answer(approval_id, decision, **more)
            if answered.warning:
                self.screen.remark(text((f"! {answered.warning}", "yellow")))
        except ApiError as error:
            if error.code != "approval_resolved":  # the stream tells who was first
                raise

    async def choices(self, key: str) -> tuple[list[str], str | None]:
        """The values that the provider offers for a key, and the one in force."""
        session = await self.session.get()
        held = {**(session.observed.defaults if session.observed else {}), **session.config}
        if key == "provider":
            return [p.name for p in await self.client.providers() if p.available], session.provider
        if key == "permission_mode":
            modes = {p.name: p.permission_modes for p in await self.client.providers()}
            return modes.get(session.provider, []), held.get(key)
        models = await self.client.models(session.provider, session_id=session.id)
        model = held.get("model") or models.default_model
        if key == "model":
            return [item.id for item in models.items], model
        fitting = [item for item in models.items if item.id == model] or models.items
        return list(dict.fromkeys(e for item in fitting for e in item.efforts)), held.get(key)

    async def _waiting(self) -> Approval:
        if waiting := await self.client.approvals(session_id=self.session.id):
            return waiting[0]
        raise MidflightError("No tool call is waiting.")

    async def _answer_questions(self, typed: str) -> None:
        waiting = await self.client.approvals(session_id=self.session.id)
        asked = next((approval for approval in waiting if approval.questions), None)
        if not (asked and asked.questions):
            raise MidflightError("No question is waiting.")
        answers = read_answers(asked.questions, typed.split("|", len(asked.questions) - 1))
        await self.answer(asked.id, "allow", answers=answers)

    async def _upload(self) -> None:
        for name in await self._attachments.upload(self.session):
            self.screen.remark(text((f"Attached {name}", "dim")))

    async def _list_choices(self, key: str) -> None:
        values, current = await self.choices(key)
        for value in values:
            self.screen.remark(text((f"▸ {value}", "green") if value == current else f"  {value}"))
        if not values:
            self.screen.remark(text((f"The provider lists no choice of {key}.", "dim")))

    async def _patch(self, assignment: str) -> Config:
        try:
            pairs = options.locate_workspace(options.split_pairs([assignment]), self.client)
            return parse_patch(pairs, await self.client.providers())
        except typer.BadParameter as error:
            raise MidflightError(error.message) from None
