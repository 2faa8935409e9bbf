"""`midflight repo`, `midflight diff` and `midflight publish`."""

from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, SessionId, completing, connect, find_session
from midflight.cli.output import Part, ago, print_json, print_table, say, shown, write_bytes
from midflight.cli.repository_option import is_folder, top_folder
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight.types.repositories import Diff, Repository

RepositoryName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (r.name for r in c.repositories())))
]

CHANGE_HEADERS = ["FILE", "STATUS", "ADDED", "REMOVED"]
LONGEST_PATH = 4096
_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def register(app: typer.Typer) -> None:
    repo = options.group(app, "repo", options.OPERATE_PANEL, "Register Git repositories.")
    options.list_by_default(repo, list_repositories)
    for command in (add, show, delete):
        repo.command()(command)
    for work in (diff, publish):
        app.command(rich_help_panel=options.SESSIONS_PANEL)(work)


def list_repositories(as_json: Json = False) -> None:
    """List the repositories that sessions may be created on."""
    found = connect().repositories()
    if as_json:
        return print_json(found)
    rows = ([r.name, r.url, r.default_ref, r.branch_prefix] for r in found)
    empty = "No repositories. `midflight repo add NAME URL` registers one."
    return print_table(["NAME", "URL", "DEFAULT REF", "BRANCH PREFIX"], rows, empty=empty)


def add(
    name: str,
    url: Annotated[str, typer.Argument(help="HTTP(S), SSH, or a folder on the workers.")],
    secret: Annotated[
        str | None, typer.Option(help="The name of the secret that holds its credential.")
    ] = None,
    default_ref: Annotated[str | None, typer.Option(help="What sessions start from.")] = None,
    setup: Annotated[str | None, typer.Option(help="A command for each new checkout.")] = None,
    branch_prefix: Annotated[str | None, typer.Option(help="By default `midflight/`.")] = None,
    as_json: Json = False,
) -> None:
    """Register a repository, or replace all the settings of one with this name."""
    client = connect()
    if client.is_local and is_folder(url) and not url.startswith("/"):
        url = top_folder(url)
    added = client.set_repository(
        name, url, secret=secret, default_ref=default_ref, setup=setup, branch_prefix=branch_prefix
    )
    _print_repository(added, as_json)


def show(name: RepositoryName, as_json: Json = False) -> None:
    """Show one repository."""
    _print_repository(connect().repository(name), as_json)


def delete(name: RepositoryName, as_json: Json = False) -> None:
    """Forget a repository that no open session uses. The repository itself is untouched."""
    connect().delete_repository(name)
    return print_json({"deleted": name}) if as_json else say(f"Deleted {name}.")


def _print_repository(found: "Repository", as_json: bool) -> None:
    if as_json:
        return print_json(found)
    facts = {
        "name": found.name,
        "url": found.url,
        "secret": found.credential and found.credential.secret,
        "default ref": found.default_ref,
        "setup": found.setup,
        "branch prefix": found.branch_prefix,
        "updated": f"{ago(found.updated_at)} by {found.updated_by}",
    }
    return print_table(["", ""], ([(name, "bold"), fact] for name, fact in facts.items() if fact))


def diff(
    session: SessionId = "last",
    turn: Annotated[str | None, typer.Option(help="Only what this turn changed.")] = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the changed files only.")] = False,
    as_json: Json = False,
) -> None:
    """Print what a session has changed in its repository. `git apply` takes it from a pipe."""
    changes = find_session(connect(), session).diff(turn)
    if as_json:
        print_json(changes)
    elif stat or not changes.files:
        print_table(CHANGE_HEADERS, change_rows(changes), empty="Nothing has changed.")
    else:
        write_bytes(changes.patch.encode(), lambda line: _LINE_STYLES.get(line[:1], ""))
    if changes.truncated:
        raise MidflightError(
            "Some changes are too large to show, or are unsaved. `midflight publish` has them all."
        )


def change_rows(changes: "Diff") -> list[list[Part]]:
    return [
        [
            " → ".join(shown(path, LONGEST_PATH) for path in (file.old_path, file.path) if path),
            *(file.status, (f"+{file.added}", "green"), (f"-{file.removed}", "red")),
        ]
        for file in changes.files
    ]


def publish(
    session: SessionId = "last",
    message: Annotated[
        str | None,
        typer.Option("--message", "-m", help="For the commit. By default, the session's title."),
    ] = None,
    branch: Annotated[str | None, typer.Option(help="By default, the session's own.")] = None,
    as_json: Json = False,
) -> None:
    """Commit what a session has left uncommitted, and push its work to a branch."""
    handle = find_session(connect(), session)
    if message is None and not (message := handle.get().title):
        raise typer.BadParameter("The session has no title to use, so give --message.")
    pushed = handle.publish(message, branch=branch)
    return print_json(pushed) if as_json else say(f"Pushed {pushed.commit} to {pushed.branch}")
