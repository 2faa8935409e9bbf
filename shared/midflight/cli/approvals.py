"""`midflight approvals`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import ago, print_json, print_table, say, state, warn
from midflight.cli.questions import describe_questions, read_answers
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight.types import Approval

Message = Annotated[str | None, typer.Option("--message", "-m", help="Told to the model.")]


def register(app: typer.Typer) -> None:
    summary = "List and answer waiting tool calls and questions."
    approvals = options.group(app, "approvals", options.SESSIONS_PANEL, summary)
    options.list_by_default(approvals, list_approvals)
    for command in (allow, deny, answer):
        approvals.command()(command)


def list_approvals(as_json: Json = False) -> None:
    """List the tool calls and questions that wait for an answer."""
    waiting = connect().approvals()
    if as_json:
        return print_json(waiting)
    return print_table(
        ["ID", "SESSION", "ASKED", "TOOL CALL"],
        ([a.id, a.session_id, ago(a.created_at), _describe(a)] for a in waiting),
        empty="Nothing is waiting.",
    )


def allow(
    approval: str,
    message: Message = None,
    scope: Annotated[
        Literal["once", "session"],
        typer.Option(help="`session` also allows the same call from now on."),
    ] = "once",
    as_json: Json = False,
) -> None:
    """Let a tool call go ahead."""
    _report(connect().answer(approval, "allow", message=message, scope=scope), as_json)


def deny(approval: str, message: Message = None, as_json: Json = False) -> None:
    """Refuse a tool call, or decline to answer a question."""
    _report(connect().answer(approval, "deny", message=message), as_json)


def answer(
    approval: str,
    answers: Annotated[
        list[str], typer.Argument(help="One for each question: an option's number, or any text.")
    ],
    message: Message = None,
    as_json: Json = False,
) -> None:
    """Answer a program's questions."""
    client = connect()
    questions = next((one.questions for one in client.approvals() if one.id == approval), None)
    if not questions:
        raise MidflightError(f"No question is waiting as {approval}.")
    said = read_answers(questions, answers)
    _report(client.answer(approval, "allow", message=message, answers=said), as_json)


def _describe(approval: "Approval") -> str:
    from midflight.cli.chat.narration import describe_call

    if approval.questions:
        return describe_questions(approval.questions)
    return describe_call(approval.tool_call)


def _report(answered: "Approval", as_json: bool) -> None:
    if answered.warning:
        warn({answered.id: answered.warning})
    if as_json:
        return print_json(answered)
    return say(f"{answered.id}: ", state(answered.decision or ""))
