"""`midflight files`."""

from pathlib import Path
from typing import Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, SessionId, connect, find_session
from midflight.cli.output import print_json, print_table, say, shown, write_bytes
from midflight.cli.repositories import LONGEST_PATH
from midflight.errors import MidflightError


def register(app: typer.Typer) -> None:
    summary = "List, download and upload the files in a session's workspace."
    files = options.group(app, "files", options.SESSIONS_PANEL, summary)
    files.command("list")(list_files)
    files.command()(get)
    files.command()(put)


def list_files(
    session: SessionId = "last",
    folder: Annotated[str, typer.Argument(help="By default, the workspace itself.")] = "",
    as_json: Json = False,
) -> None:
    """List a folder."""
    entries = find_session(connect(), session).list_files(folder)
    if as_json:
        return print_json(entries)
    rows = (
        [
            shown(entry.name, LONGEST_PATH),
            entry.type,
            None if entry.size is None else str(entry.size),
        ]
        for entry in entries
    )
    return print_table(["NAME", "TYPE", "BYTES"], rows, empty="The folder is empty.")


def get(
    session: SessionId,
    path: Annotated[str, typer.Argument(help="The file, in the workspace.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save it here, and do not print it.")
    ] = None,
) -> None:
    """Print a file, or save it. A pipe gets its exact bytes."""
    content = find_session(connect(), session).read_file(path)
    if output is None:
        return write_bytes(content)
    try:
        (output / Path(path).name if output.is_dir() else output).write_bytes(content)
    except OSError as error:
        raise MidflightError(f"Cannot write {output}: {error.strerror}.") from None
    return None


def put(
    session: SessionId,
    file: Annotated[str, typer.Argument(help="A file here, or `-` for standard input.")],
    path: Annotated[
        str, typer.Argument(help="Its path in the workspace, or a folder that ends in `/`.")
    ] = "",
    as_json: Json = False,
) -> None:
    """Upload a file, replacing any of the same path."""
    if not path or path.endswith("/"):
        if file == "-":
            raise typer.BadParameter("Standard input has no name, so give the file's path.")
        path += Path(file).name
    content = options.stdin().read() if file == "-" else read_local(file)
    stored = find_session(connect(), session).write_file(path, content)
    said = f"Wrote {shown(stored.path, LONGEST_PATH)} ({stored.size:,} bytes)."
    return print_json(stored) if as_json else say(said)


def read_local(file: str) -> bytes:
    try:
        return Path(file).expanduser().read_bytes()
    except OSError as error:
        raise MidflightError(f"Cannot read {file}: {error.strerror}.") from None
