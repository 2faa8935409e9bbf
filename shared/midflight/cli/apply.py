"""`midflight apply`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from midflight.cli import options
from midflight.cli.changes import print_change, print_conflicts
from midflight.cli.options import Json, connect
from midflight.cli.output import print_json, say, state, warn

if TYPE_CHECKING:
    from midflight.types import Applied


def apply(
    paths: Annotated[
        list[Path],
        typer.Option("--file", "-f", help="A file or a folder. Repeatable. `-` is standard input."),
    ],
    file_format: Annotated[
        Literal["yaml", "json", "toml"] | None,
        typer.Option("--format", help="By default, from the file's suffix, or else YAML."),
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="In each section given, delete what it does not name.")
    ] = False,
    dry_run: options.DryRun = False,
    when: options.When = "auto",
    as_json: Json = False,
) -> None:
    """Define agents, teams, repositories, webhooks and the policy from YAML, JSON or TOML files.

    A file holds any of `agents: {NAME: {provider, config}}`, `teams: {NAME: {LIMIT: VALUE}}`,
    `repositories: {NAME: {url}}`, `webhooks: {NAME: {url, events}}` and `policy: {LIMIT: VALUE}`.
    All is stored, or nothing. Open sessions follow.
    """
    from midflight.cli.agent_file import files_in, read_definitions

    files, skipped = files_in(paths)
    warn({str(file): "skipped, as it is not YAML, JSON or TOML" for file in skipped})
    definitions = dict(read_definitions(files, file_format))
    applied = connect().apply(**definitions, prune=prune, dry_run=dry_run, when=when)
    if as_json:
        print_json(applied)
    else:
        _print_applied(applied)
    raise typer.Exit(1 if any(item.conflicts for item in applied.items) else 0)


def _print_applied(applied: "Applied") -> None:
    for item in applied.items:
        kind = "" if item.kind in ("agent", "policy") else f"{item.kind} "
        revision = f" (revision {item.revision})" if item.revision else ""
        say(kind, (item.name, "bold"), ": ", state(item.action), (revision, "dim"))
        for key, change in item.diff.items():
            print_change(key, change.before, change.after)
        print_conflicts(item.conflicts)
        warn(item.warnings)
    if not applied.items:
        say("The file defines no agents, teams, repositories or webhooks.")
    if applied.dry_run:
        say("Dry run: nothing was changed.")
