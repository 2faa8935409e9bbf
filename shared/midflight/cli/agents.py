"""`midflight apply` and `midflight agents`."""

import json
from difflib import unified_diff
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import ago, print_json, print_table, say, state, tally, warn
from midflight.cli.patches import read_patch

if TYPE_CHECKING:
    from midflight.types import Applied, Conflict

AgentName = Annotated[str, typer.Argument(autocompletion=options.complete_agent)]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.FLEET_PANEL)(apply)
    agents = options.group(app, "agents", options.FLEET_PANEL, "List, edit and delete agents.")
    options.list_by_default(agents, list_agents)
    agents.command("set")(set_keys)
    for command in (show, history, delete):
        agents.command()(command)


def apply(
    files: Annotated[
        list[Path], typer.Option("--file", "-f", help="Repeatable. `-` is standard input.")
    ],
    file_format: Annotated[
        Literal["yaml", "json", "toml"] | None,
        typer.Option("--format", help="By default, from the file's suffix, or else YAML."),
    ] = None,
    dry_run: options.DryRun = False,
    when: options.When = "auto",
    as_json: Json = False,
) -> None:
    """Define agents from a YAML, JSON or TOML file. Their open sessions follow.

    The file holds `agents: {NAME: {provider, config}}`. It is stored whole or not at all.
    """
    from midflight.cli.agent_file import read_agents

    agents = read_agents(files, file_format)
    applied = connect().apply(agents, dry_run=dry_run, when=when)
    if as_json:
        print_json(applied)
    else:
        _print_applied(applied)
    raise typer.Exit(1 if any(agent.conflicts for agent in applied.items) else 0)


def _print_applied(applied: "Applied") -> None:
    for agent in applied.items:
        revision = (f" (revision {agent.revision})", "dim")
        say((agent.name, "bold"), ": ", state(agent.action), revision)
        for key, change in agent.diff.items():
            _print_change(key, change.before, change.after)
        _print_conflicts(agent.conflicts)
        warn(agent.warnings)
    if not applied.items:
        say("The file defines no agents.")
    if applied.dry_run:
        say("Dry run: nothing was changed.")


def _print_conflicts(conflicts: "list[Conflict]") -> None:
    for conflict in conflicts:
        say((f"Turns of {conflict.session_id} will fail. ", "red"), conflict.reason)


def list_agents(as_json: Json = False) -> None:
    """List agents."""
    agents = connect().agents()
    if as_json:
        return print_json(agents)
    return print_table(
        ["NAME", "PROVIDER", "MODEL", "REVISION", "UPDATED"],
        (
            [a.name, a.provider, a.config.get("model"), str(a.revision), ago(a.updated_at)]
            for a in agents
        ),
        empty="No agents. `midflight apply -f FILE` defines some.",
    )


def show(name: AgentName, as_json: Json = False) -> None:
    """Print an agent, in the form that `apply` takes."""
    import yaml

    agent = connect().agent(name)
    if as_json:
        return print_json(agent)
    document = {"agents": {agent.name: {"provider": agent.provider, "config": agent.config}}}
    return say(yaml.safe_dump(document, sort_keys=False, allow_unicode=True).removesuffix("\n"))


def set_keys(
    name: AgentName,
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE")],
    when: options.When = "auto",
    as_json: Json = False,
) -> None:
    """Change some of an agent's keys. Its open sessions follow."""
    patch = read_patch(settings)
    edited = connect().configure_agent(name, patch, when=when)
    if as_json:
        print_json(edited)
    else:
        say(f"{name} is at revision {edited.revision}. Live sessions: {tally(edited.verdicts)}.")
        if edited.unconfirmed_workers:
            say(("Not yet confirmed by " + ", ".join(edited.unconfirmed_workers) + ".", "yellow"))
        _print_conflicts(edited.conflicts)
        warn(edited.warnings)
    raise typer.Exit(1 if edited.verdicts.get("failed") or edited.conflicts else 0)


def history(name: AgentName, as_json: Json = False) -> None:
    """Show what each revision of an agent changed."""
    revisions = connect().agent_revisions(name)
    if as_json:
        return print_json(revisions)
    before: dict[str, Any] = {}
    for entry in revisions:
        say((f"Revision {entry.revision}", "bold"), f", by {entry.by}, {ago(entry.created_at)}")
        for key in {**before, **entry.config}:
            _print_change(key, before.get(key), entry.config.get(key))
        before = entry.config
    return None


def delete(name: AgentName, as_json: Json = False) -> None:
    """Delete an agent. Its open sessions become invalid."""
    connect().delete_agent(name)
    return print_json({"deleted": name}) if as_json else say(f"Deleted agent {name}.")


def _print_change(key: str, before: Any, after: Any) -> None:
    def lines(value: Any) -> list[str]:
        if value is None:
            return []
        if isinstance(value, str) and "\n" in value:
            return [f"{key}:", *(f"  {line}" for line in value.split("\n"))]
        indent = 2 if isinstance(value, dict) else None
        return f"{key}: {json.dumps(value, indent=indent, ensure_ascii=False)}".split("\n")

    old, new = lines(before), lines(after)
    after_the_headers = list(unified_diff(old, new, n=len(old) + len(new)))[3:]
    for line in after_the_headers:
        say((f"  {line[0]} {line[1:]}", {"+": "green", "-": "red"}.get(line[0], "dim")))
