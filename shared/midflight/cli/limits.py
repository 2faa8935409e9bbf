"""`midflight policy` and `midflight teams`."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from midflight.cli import options
from midflight.cli.options import Json, completing, connect
from midflight.cli.output import print_json, print_table, say, warn
from midflight.errors import ApiError

if TYPE_CHECKING:
    from midflight.types import Policy
    from midflight.types.fleet import Team


def _only(metavar: str) -> Any:
    return typer.Option(metavar=metavar, help="Allow only these. Repeatable. `null` allows all.")


TeamName = Annotated[
    str, typer.Argument(autocompletion=completing(lambda c, _: (t.name for t in c.teams())))
]
MaxMode = Annotated[
    str | None, typer.Option(help="The loosest permission mode allowed. `null` lifts it.")
]
Disable = Annotated[
    list[str] | None,
    typer.Option(metavar="PROVIDER=TOOL,...", help="Replace a provider's disabled tools."),
]
RequireSandbox = Annotated[
    bool | None, typer.Option(help="Whether every session must run in a sandbox.")
]
Names = Annotated[list[str] | None, _only("NAME")]
Patterns = Annotated[list[str] | None, _only("PATTERN")]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.FLEET_PANEL)(policy)
    teams = options.group(app, "teams", options.FLEET_PANEL, "List teams, and set their limits.")
    options.list_by_default(teams, list_teams)
    teams.command("set")(set_team)
    teams.command("show")(show_team)
    teams.command("delete")(delete_team)


def _given(**limits: Any) -> dict[str, Any]:
    """Those that were typed. `null` lifts one."""
    typed = {name: value for name, value in limits.items() if value not in (None, [])}
    return {name: None if value in ("null", ["null"]) else value for name, value in typed.items()}


def _names(typed: list[str] | None) -> list[str]:
    return [name for words in typed or () for name in options.split_list(words) or [words]]


def _tools(current: dict[str, list[str]], disable: list[str] | None) -> dict[str, list[str]]:
    changed = {name: options.split_list(v) for name, v in options.split_pairs(disable).items()}
    return {provider: names for provider, names in (current | changed).items() if names}


def _number(typed: str | None, parse: Callable[[str], float]) -> float | str | None:
    try:
        return parse(typed) if typed not in (None, "null") else typed
    except ValueError:
        raise typer.BadParameter(f"{typed!r} is not a number of the right kind.") from None


def policy(
    max_mode: MaxMode = None,
    disable: Disable = None,
    require_sandbox: RequireSandbox = None,
    allow_provider: Names = None,
    allow_model: Patterns = None,
    as_json: Json = False,
) -> None:
    """Show or change the limits on every session. Limits not named stay as they are."""
    changes = _given(max_permission_mode=max_mode, require_sandbox=require_sandbox)
    lists = _given(allowed_providers=_names(allow_provider), allowed_models=_names(allow_model))
    changes |= {name: listed or "all" for name, listed in lists.items()}
    client = connect()
    current = client.policy()
    tools = _tools(current.disabled_tools, disable)
    if changes or disable:
        changes.setdefault("max_permission_mode", current.max_permission_mode)
        current = client.set_policy(**changes, disabled_tools=tools, if_match=current.etag)
    return print_json(current) if as_json else _print_layer(current)


def list_teams(as_json: Json = False) -> None:
    """List teams, with what each has spent."""
    teams = connect().teams()
    if as_json:
        return print_json(teams)
    return print_table(
        ["NAME", "AGENTS", "MODELS", "SPENT"],
        ([t.name, _listed(t.agents), _listed(t.allowed_models), _spending(t)] for t in teams),
        empty="No teams. `midflight teams set NAME` creates one.",
    )


def set_team(
    name: TeamName,
    allow_agent: Names = None,
    allow_repository: Names = None,
    allow_provider: Names = None,
    allow_model: Patterns = None,
    max_mode: MaxMode = None,
    disable: Disable = None,
    require_sandbox: RequireSandbox = None,
    max_running: Annotated[
        str | None, typer.Option(metavar="TURNS", help="The most at once. `null` lifts it.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="USD", help="For each period. `null` lifts it.")
    ] = None,
    period: Annotated[Literal["day", "month"] | None, typer.Option(help="Of the budget.")] = None,
    as_json: Json = False,
) -> None:
    """Create a team, or change its limits. Limits not named stay as they are."""
    from midflight.types.fleet import TeamRequest

    changes = _given(
        agents=_names(allow_agent),
        repositories=_names(allow_repository),
        allowed_providers=_names(allow_provider),
        allowed_models=_names(allow_model),
        max_permission_mode=max_mode,
        require_sandbox=require_sandbox,
        max_running=_number(max_running, int),
        budget_usd=_number(budget, _amount),
        budget_period=period,
    )
    client = connect()
    try:
        current = client.team(name)
    except ApiError as error:
        if error.status != 404:
            raise
        current = None
    limits = current.model_dump(include=set(TeamRequest.model_fields)) if current else {}
    limits |= {"disabled_tools": _tools(limits.get("disabled_tools", {}), disable), **changes}
    team = client.set_team(name, **limits, if_match=current.etag if current else None)
    return print_json(team) if as_json else _print_team(team)


def _amount(typed: str) -> float:
    if not math.isfinite(amount := float(typed.removeprefix("$"))):
        raise ValueError(typed)  # JSON would carry it as null, which lifts the budget
    return amount


def show_team(name: TeamName, as_json: Json = False) -> None:
    """Show a team's limits, and what it has spent."""
    team = connect().team(name)
    return print_json(team) if as_json else _print_team(team)


def delete_team(name: TeamName, as_json: Json = False) -> None:
    """Delete a team. Its open sessions become invalid."""
    connect().delete_team(name)
    return print_json({"deleted": name}) if as_json else say(f"Deleted team {name}.")


def _listed(names: list[str] | None) -> str:
    return "all" if names is None else ", ".join(names) or "none"


def _spending(team: "Team") -> str:
    budget = "" if team.budget_usd is None else f" of ${team.budget_usd:,.2f}"
    period = "today" if team.budget_period == "day" else "this month"
    return f"${team.spent_usd:,.2f}{budget} {period}"


def _print_team(team: "Team") -> None:
    say("Team ", (team.name, "bold"), f" has spent {_spending(team)}.")
    say("Agents: ", (_listed(team.agents), "bold"))
    say("Repositories: ", (_listed(team.repositories), "bold"))
    if team.max_running is not None:
        say("Most turns at once: ", (str(team.max_running), "bold"))
    _print_layer(team)


def _print_layer(layer: "Policy") -> None:
    say("Loosest permission mode: ", (layer.max_permission_mode or "no limit", "bold"))
    for provider, tools in layer.disabled_tools.items():
        say(f"Disabled on {provider}: ", (", ".join(tools), "bold"))
    if layer.require_sandbox:
        say("Every session must run in a sandbox.")
    for noun, names in (("providers", layer.allowed_providers), ("models", layer.allowed_models)):
        if names is not None:
            say(f"Allowed {noun}: ", (_listed(names), "bold"))
    warn(layer.warnings)
    if layer.unconfirmed_sessions:
        say((f"Sessions that have not confirmed yet: {layer.unconfirmed_sessions}", "yellow"))
