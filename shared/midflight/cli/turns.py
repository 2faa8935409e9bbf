"""`midflight sessions prompt` and `midflight sessions steer`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from midflight.cli.options import Json, SessionId, connect, find_session, read_stdin
from midflight.cli.output import harmless, print_json, say
from midflight.errors import MidflightError

Words = Annotated[str, typer.Argument(help="The text. `-` is all of standard input.")]


def prompt(
    session: SessionId,
    text: Words,
    output_schema: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A JSON Schema. Print only a value that fits it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Run one turn, and print its last message. Exits with 1 unless it completed."""
    schema = _read_schema(output_schema) if output_schema else None
    ended = find_session(connect(), session).prompt(_words(text), output_schema=schema)
    if as_json:
        print_json(ended)
    if ended.status != "completed":
        raise MidflightError(f"Turn {ended.status}: {ended.detail or ended.reason}")
    if not as_json:
        print(harmless(ended.final_text) if schema is None else json.dumps(ended.output))


def steer(
    session: SessionId,
    text: Words,
    turn: Annotated[str | None, typer.Option(help="By default, the one that is running.")] = None,
    as_json: Json = False,
) -> None:
    """Tell a running turn more, without stopping it."""
    words, handle = _words(text), find_session(connect(), session)
    turn = turn or next((one.id for one in handle.turns(status="running")), None)
    if not turn:
        raise MidflightError("No turn is running. `midflight sessions prompt` starts one.")
    accepted = handle.steer(turn, words)
    return print_json(accepted) if as_json else say(f"Steering turn {accepted.turn_id}.")


def _words(text: str) -> str:
    return read_stdin() if text == "-" else text


def _read_schema(file: Path) -> dict[str, Any]:
    try:
        schema = json.loads(file.read_bytes())  # which knows byte order marks
    except OSError as error:
        raise MidflightError(f"Cannot read {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise MidflightError(f"{file} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise MidflightError(f"{file} must hold a JSON Schema, which is an object.")
    return schema
