"""`midflight agents`."""

from typing import Annotated, Any

import typer

from midflight.cli import options
from midflight.cli.apply import apply
from midflight.cli.changes import print_change, print_conflicts
from midflight.cli.options import Json, connect
from midflight.cli.output import ago, print_json, print_table, say, tally, warn
from midflight.cli.patches import read_patch

AgentName = Annotated[str, typer.Argument(autocompletion=options.complete_agent)]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.FLEET_PANEL)(apply)
    agents = options.group(app, "agents", options.FLEET_PANEL, "List, edit and delete agents.")
    options.list_by_default(agents, list_agents)
    agents.command("set")(set_keys)
    for command in (show, history, delete):
        agents.command()(command)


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
        print_conflicts(edited.conflicts)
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
            print_change(key, before.get(key), entry.config.get(key))
        before = entry.config
    return None


def delete(name: AgentName, as_json: Json = False) -> None:
    """Delete an agent. Its open sessions become invalid."""
    connect().delete_agent(name)
    return print_json({"deleted": name}) if as_json else say(f"Deleted agent {name}.")
