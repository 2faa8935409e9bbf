"""Commands that only look: `status`, `providers` and `audit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from midflight.cli import options
from midflight.cli.options import Json, connect
from midflight.cli.output import ago, print_json, print_table, say, shown, state, tally

if TYPE_CHECKING:
    from midflight.types import Session

_MOST_LISTED = 100


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.SESSIONS_PANEL)(providers)
    for command in (status, audit):
        app.command(rich_help_panel=options.OPERATE_PANEL)(command)


def status(as_json: Json = False) -> None:
    """Show the cluster's readiness, sessions and workers. Exits with 1 if it is not ready."""
    client = connect()
    readiness = client.ready()
    if not as_json:
        say(f"{client.url} is ", state("ready") if readiness.ready else ("not ready", "red"))
        for part, problem in readiness.problems.items():
            say((f"  {part}: ", "red"), problem)
    if "sql" in readiness.problems:
        if as_json:
            print_json({"url": client.url, **dict(readiness)})
        raise typer.Exit(1)
    overview, workers = client.overview(), client.workers()
    fallen_back = [
        s for s in client.sessions(on_fallback=True, limit=_MOST_LISTED) if s.on_fallback
    ]
    if as_json:
        lists = {"workers": workers, "on_fallback": fallen_back}
        print_json({"url": client.url, **dict(readiness), **dict(overview), **lists})
    else:
        say(f"Sessions: {tally(overview.sessions)}")
        say(f"Live processes: {overview.live}, of which behind their config: {overview.drifting}")
        say(f"Approvals waiting: {overview.approvals}\n")
        print_table(
            ["WORKER", "STATUS", "SESSIONS", "PROVIDERS", "STARTED"],
            (
                [
                    *(w.name, state(w.status), f"{w.sessions}/{w.capacity}"),
                    *(", ".join(w.providers), ago(w.started_at)),
                ]
                for w in workers
            ),
            empty="No workers.",
        )
        _print_fallbacks(fallen_back)
    raise typer.Exit(0 if readiness.ready else 1)


def _print_fallbacks(sessions: "list[Session]") -> None:
    rows = [
        [
            session.id,
            f"{why.first_choice.provider} {why.first_choice.model or ''}",
            f"{session.provider} {session.config.get('model')}",
            f"{why.until.astimezone():%X}",
            shown(why.reason),
        ]
        for session in sessions
        if (why := session.on_fallback)
    ]
    if rows:
        say(f"\nOn a fallback: {len(rows)}{' or more' if len(rows) == _MOST_LISTED else ''}")
        print_table(["SESSION", "FIRST CHOICE", "USING", "UNTIL", "WHY"], rows)


def providers(
    name: Annotated[str | None, typer.Argument(autocompletion=options.complete_provider)] = None,
    as_json: Json = False,
) -> None:
    """List providers, or show one's models and when each of its keys takes effect."""
    client = connect()
    found = client.providers()
    if name is None:
        if as_json:
            return print_json(found)
        rows = (
            [p.name, p.kind, "yes" if p.available else "no", "yes" if p.default else None]
            for p in found
        )
        return print_table(["NAME", "KIND", "AVAILABLE", "DEFAULT"], rows)
    models = client.models(name)
    provider = next(provider for provider in found if provider.name == name)
    if as_json:
        return print_json({**provider.model_dump(), "models": models})
    print_table(
        ["MODEL", "EFFORTS", "DEFAULT"],
        (
            [m.id, ", ".join(m.efforts) or None, "yes" if m.id == models.default_model else None]
            for m in models.items
        ),
        empty="It lists no models.",
    )
    say()
    return print_table(
        ["KEY", "TAKES EFFECT", "NOTE"],
        (
            [key, info.bites or state("unsupported"), info.note]
            for key, info in provider.keys.items()
        ),
    )


def audit(
    target: Annotated[str | None, typer.Option(help="Only changes to this.")] = None,
    by: Annotated[str | None, typer.Option(help="Only changes by this token's name.")] = None,
    limit: options.Limit = 50,
    as_json: Json = False,
) -> None:
    """Show who changed what, newest first."""
    entries = connect().audit(target=target, by=by, limit=limit)
    if as_json:
        return print_json(entries)
    return print_table(
        ["WHEN", "BY", "ACTION", "TARGET", "BEFORE", "AFTER"],
        ([ago(e.at), e.by, e.action, e.target, shown(e.before), shown(e.after)] for e in entries),
    )
