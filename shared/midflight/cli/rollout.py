"""`midflight rollout` and `midflight stop`: commands over a selection of sessions."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from midflight.cli import options, output
from midflight.cli.options import Json, connect
from midflight.cli.output import print_json, print_table, say, state, tally
from midflight.cli.patches import read_patch
from midflight.errors import MidflightError

if TYPE_CHECKING:
    from midflight import Client
    from midflight.types import Rollout, RolloutPreview, RolloutSession

ROWS_SHOWN = 50
TROUBLE = ("refused", "failed")

RolloutId = Annotated[
    str,
    typer.Argument(
        metavar="ROLLOUT",
        autocompletion=options.completing(lambda c, _: (r.id for r in c.rollouts(limit=50))),
    ),
]
Sessions = Annotated[
    list[str] | None,
    typer.Option("--session", "-s", help="Repeatable.", autocompletion=options.complete_session),
]
CreatedBy = Annotated[str | None, typer.Option(help="Only the sessions that this person made.")]
Team = Annotated[str | None, typer.Option(help="Only this team's sessions.")]
Everything = Annotated[bool, typer.Option("--all", help="Select every open session.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Do not wait for the result.")]


def register(app: typer.Typer) -> None:
    summary = "Change many running sessions, with a dry run, canaries and rollback."
    commands = options.group(app, "rollout", options.FLEET_PANEL, summary)
    options.list_by_default(commands, list_rollouts)
    for command in (start, show, watch, promote, pause, resume, rollback):
        commands.command()(command)
    app.command(rich_help_panel=options.FLEET_PANEL)(stop)


def start(
    settings: Annotated[list[str], typer.Argument(metavar="KEY=VALUE")],
    label: options.Labels = None,
    agent: options.Agent = None,
    provider: options.Provider = None,
    created_by: CreatedBy = None,
    team: Team = None,
    session: Sessions = None,
    everything: Everything = False,
    canary: Annotated[
        int | None, typer.Option(min=1, help="Try this many sessions first, for one turn each.")
    ] = None,
    dry_run: options.DryRun = False,
    when: options.When = "auto",
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Change the sessions that match every given selector, and show the progress.

    Exits with 1 if nothing matches, a session was refused or failed, or it paused or rolled back.
    A dry run may match nothing.
    """
    patch = read_patch(settings)
    client = connect()
    named = {"agent": agent, "provider": provider, "created_by": created_by, "team": team}
    selector = selector_of(client, label, named, session, everything)
    if dry_run:
        _report_preview(client.preview_rollout(selector, patch, canary=canary, when=when), as_json)
    else:
        rollout = client.start_rollout(selector, patch, canary=canary, when=when)
        _require_matches(rollout.total, everything)
        _conclude(client, rollout, as_json, detach)


def list_rollouts(limit: options.Limit = 20, as_json: Json = False) -> None:
    """List rollouts, newest first."""
    rollouts = connect().rollouts(limit=limit)
    if as_json:
        return print_json(rollouts)
    return print_table(
        ["ID", "STATUS", "CHANGE", "SESSIONS", "STARTED"],
        (
            [
                r.id,
                state(r.status),
                output.pairs(r.config),
                tally(r.counts),
                output.ago(r.created_at),
            ]
            for r in rollouts
        ),
        empty="No rollouts. `midflight rollout start` begins one.",
    )


def show(rollout_id: RolloutId, as_json: Json = False) -> None:
    """Show a rollout, with each session's result."""
    client = connect()
    rollout = client.rollout(rollout_id)
    if as_json:
        return print_json({**dict(rollout), "sessions": client.rollout_sessions(rollout_id)})
    _print_sessions(client.rollout_sessions(rollout_id, limit=ROWS_SHOWN), rollout.total)
    return _print_summary(rollout)


def watch(rollout_id: RolloutId, as_json: Json = False) -> None:
    """Show a rollout's progress until it ends or pauses."""
    client = connect()
    _conclude(client, client.rollout(rollout_id), as_json)


def promote(rollout_id: RolloutId, detach: Detach = False, as_json: Json = False) -> None:
    """Go on to every session without waiting for the canaries. This also ends a pause."""
    client = connect()
    _conclude(client, client.promote_rollout(rollout_id), as_json, detach)


def pause(rollout_id: RolloutId, as_json: Json = False) -> None:
    """Change no more sessions until `resume` or `promote`."""
    rollout = connect().pause_rollout(rollout_id)
    return print_json(rollout) if as_json else _print_summary(rollout)


def resume(rollout_id: RolloutId, detach: Detach = False, as_json: Json = False) -> None:
    """End a pause. Canaries that have not proven the change are waited for again."""
    client = connect()
    _conclude(client, client.resume_rollout(rollout_id), as_json, detach)


def rollback(rollout_id: RolloutId, detach: Detach = False, as_json: Json = False) -> None:
    """Restore each session's earlier values, except keys that were edited since."""
    client = connect()
    _conclude(client, client.roll_back(rollout_id), as_json, detach, goal="rolled_back")


def stop(
    label: options.Labels = None,
    agent: options.Agent = None,
    provider: options.Provider = None,
    created_by: CreatedBy = None,
    team: Team = None,
    session: Sessions = None,
    everything: Everything = False,
    as_json: Json = False,
) -> None:
    """The emergency stop: end the running and queued turns of the selected sessions.

    Exits with 1 if a worker has not confirmed, or if the selector matches nothing.
    """
    client = connect()
    named = {"agent": agent, "provider": provider, "created_by": created_by, "team": team}
    stopped = client.interrupt_all(selector_of(client, label, named, session, everything))
    if as_json:
        print_json(stopped)
    else:
        say(f"Sessions selected: {stopped.total}. Turns cancelled: {stopped.cancelled_turns}.")
        if stopped.not_stopped:
            say(("Not stopped yet: ", "red"), " ".join(stopped.not_stopped))
    _require_matches(stopped.total, everything)
    raise typer.Exit(1 if stopped.not_stopped else 0)


def _require_matches(total: int, everything: bool) -> None:
    if not (total or everything):
        raise MidflightError("No open session matches. Is the selector misspelt?")


def selector_of(
    client: "Client",
    labels: list[str] | None,
    named: dict[str, str | None],
    sessions: list[str] | None,
    everything: bool,
) -> dict[str, Any]:
    if not (labels or any(named.values()) or sessions or everything):
        raise typer.BadParameter(
            "Select with --label, --agent, --provider, --created-by, --team, --session or --all."
        )
    return {
        "labels": options.split_pairs(labels) or None,
        **named,
        "ids": [options.find_session(client, start).id for start in sessions or ()] or None,
        "all": everything,
    }


def _report_preview(preview: "RolloutPreview", as_json: bool) -> None:
    if as_json:
        print_json(preview)
    else:
        trouble_first = sorted(preview.items, key=lambda item: item.result not in TROUBLE)
        _print_sessions(trouble_first[:ROWS_SHOWN], preview.total)
        say(f"Dry run, nothing was changed. Sessions: {tally(preview.counts)}.")
    raise typer.Exit(1 if any(map(preview.counts.get, TROUBLE)) else 0)


def _conclude(
    client: "Client",
    rollout: "Rollout",
    as_json: bool,
    detach: bool = False,
    goal: str = "completed",
) -> None:
    if not detach:
        ends = (goal,) if goal == "rolled_back" else (goal, "rolled_back", "paused")
        rollout = _watch(client, rollout, until=lambda seen: seen.status in ends)
    # A session that refused the change has nothing to roll back.
    unwanted = ("failed",) if goal == "rolled_back" else TROUBLE
    trouble = [result for result in unwanted if rollout.counts.get(result)]
    if as_json:
        print_json(rollout)
    else:
        for result in trouble:
            listed = client.rollout_sessions(rollout.id, result=result, limit=ROWS_SHOWN)
            _print_sessions(listed, rollout.counts[result])
        _print_summary(rollout)
    raise typer.Exit(0 if detach or (rollout.status == goal and not trouble) else 1)


def _watch(client: "Client", rollout: "Rollout", until: "Callable[[Rollout], bool]") -> "Rollout":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

    screen = output.console(stderr=True)
    counts = TextColumn("{task.description}", markup=False)
    progress = Progress(SpinnerColumn(), BarColumn(), MofNCompleteColumn(), counts, console=screen)
    bar = progress.add_task("", total=rollout.total)
    previous = None
    try:
        with progress:
            for seen in client.watch_rollout(rollout.id):
                done = seen.total - seen.counts.get("pending", 0)
                summary = output.harmless(f"{seen.status}: {tally(seen.counts)}")
                progress.update(bar, completed=done, description=summary)
                if seen.status == "canary" != previous:
                    hint = f"To go on without that: midflight rollout promote {seen.id}"
                    say(f"Waiting for each canary to complete a turn.\n{hint}", stderr=True)
                previous = seen.status
                if until(seen):
                    break
    except KeyboardInterrupt:
        say(f"The rollout goes on. See `midflight rollout show {rollout.id}`.", stderr=True)
        raise
    return seen


def _print_summary(rollout: "Rollout") -> None:
    why = f" {rollout.reason}" if rollout.reason else ""
    counts = f". Sessions: {tally(rollout.counts)}.{why}"
    say(f"Rollout {rollout.id}: ", state(rollout.status), counts)


def _print_sessions(items: "list[RolloutSession]", total: int) -> None:
    def notes(item: "RolloutSession") -> str | None:
        flags = {
            "canary": item.canary,
            "proven": item.proven,
            "declined": item.declined,
            "restarts": item.restart,
        }
        marks = [word for word, on in flags.items() if on]
        return "; ".join([*marks, *(f"{key}: {why}" for key, why in item.reasons.items())]) or None

    print_table(
        ["SESSION", "RESULT", "CHANGE", "NOTES"],
        ([i.session_id, state(i.result), output.changes(i.diff) or None, notes(i)] for i in items),
        empty="No session matches.",
    )
    if total > len(items):
        say((f"… and {total - len(items):,} more; --json lists them.", "dim"))
