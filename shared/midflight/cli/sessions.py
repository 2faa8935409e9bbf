"""`midflight sessions`."""

from typing import Annotated, Literal

import typer

from midflight.cli import approvals, options
from midflight.cli.config import print_config
from midflight.cli.options import Json, SessionId, connect, find_session
from midflight.cli.output import (
    ago,
    harmless,
    pairs,
    print_json,
    print_table,
    say,
    shown,
    spent,
    state,
    warn,
)
from midflight.cli.patches import read_patch
from midflight.cli.repository_option import Ref, Repo, choose_repository
from midflight.cli.turns import prompt, steer
from midflight.errors import MidflightError


def register(app: typer.Typer) -> None:
    panel = options.SESSIONS_PANEL
    sessions = options.group(app, "sessions", panel, "List, create, inspect and close sessions.")
    options.list_by_default(sessions, list_sessions)
    for command in (
        create,
        fork,
        show,
        update,
        prompt,
        steer,
        turns,
        wait,
        transcript,
        interrupt,
        close,
    ):
        sessions.command()(command)
    approvals.register(app)


def list_sessions(
    status: Annotated[
        Literal["idle", "running", "waiting", "invalid", "closed"] | None, typer.Option()
    ] = None,
    provider: options.Provider = None,
    agent: options.Agent = None,
    model: Annotated[str | None, typer.Option("--model", "-m")] = None,
    worker: str | None = None,
    created_by: str | None = None,
    team: str | None = None,
    label: options.Labels = None,
    drift: Annotated[bool, typer.Option("--drift", help="Only those behind their config.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Only those with a process.")] = False,
    search: Annotated[
        str | None, typer.Option("--search", "-q", help="A part of the title.")
    ] = None,
    limit: options.Limit = 100,
    as_json: Json = False,
) -> None:
    """List sessions, newest first."""
    found = connect().sessions(
        status=status,
        provider=provider,
        agent=agent,
        model=model,
        worker=worker,
        created_by=created_by,
        team=team,
        labels=options.split_pairs(label),
        drift=drift,
        live=live,
        search=search,
        order="newest",
        limit=limit + 1,
    )
    if as_json:
        print_json(found[:limit])
    else:
        print_table(
            [
                *("ID", "STATUS", "PROVIDER", "AGENT", "MODEL", "DRIFT", "LABELS", "CREATED"),
                *("CREATOR", "TEAM", "TITLE"),
            ],
            (
                [
                    *(s.id, state(s.status), s.provider, s.agent, s.config.get("model")),
                    *(",".join(s.drift) or None, pairs(s.labels), ago(s.created_at)),
                    *(s.created_by, s.team, s.title and shown(s.title, 40)),
                ]
                for s in found[:limit]
            ),
            empty="No sessions match. `midflight chat` starts one.",
        )
    if len(found) > limit:
        say((f"These are the newest {limit}. Raise --limit for more.", "dim"), stderr=True)


def create(
    settings: options.Settings = None,
    provider: options.Provider = None,
    agent: options.Agent = None,
    repo: Repo = None,
    ref: Ref = None,
    label: options.Labels = None,
    as_json: Json = False,
) -> None:
    """Create a session and print its id."""
    config, labels = read_patch(settings), options.split_pairs(label)
    client = connect()
    repo, ref = choose_repository(client, repo, ref)
    session = client.create_session(
        provider, agent=agent, config=config, labels=labels, repository=repo, ref=ref
    )
    warn(session.warnings)
    if as_json:
        print_json(session.get())
    else:
        say(session.id)


def fork(
    session: SessionId,
    settings: options.Settings = None,
    turn: Annotated[str | None, typer.Option(help="A turn's id. Default: the last.")] = None,
    label: options.Labels = None,
    as_json: Json = False,
) -> None:
    """Create a session that goes on from the end of a turn of this one, and print its id."""
    config, labels = read_patch(settings), options.split_pairs(label)
    forked = find_session(connect(), session).fork(turn, config=config, labels=labels or None)
    warn(forked.warnings)
    if as_json:
        print_json(forked)
    else:
        say(forked.id)
        say((forked.forked_from.detail, "dim"), stderr=True)


def show(session: SessionId, as_json: Json = False) -> None:
    """Show one session."""
    found = find_session(connect(), session).get()
    if as_json:
        return print_json(found)
    facts = {
        "id": found.id,
        "title": found.title,
        "status": state(found.status),
        "reason": found.reason,
        "provider": found.provider,
        "agent": found.agent,
        "repository": found.repository and f"{found.repository.name} at {found.repository.ref}",
        "branch": found.repository and found.repository.branch,
        "worker": found.worker,
        "labels": pairs(found.labels),
        "queued turns": str(found.queued_turns),
        "usage": spent(found.usage),
        "created": f"{ago(found.created_at)} by {found.created_by}",
    }
    print_table(["", ""], ([(name, "bold"), fact] for name, fact in facts.items() if fact))
    say()
    return print_config(found)


def update(
    session: SessionId,
    title: Annotated[str | None, typer.Option(help="Empty: the first prompt's again.")] = None,
    label: options.Labels = None,
    unlabel: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Remove a label.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Change a session's title or labels. Labels not named stay as they are."""
    if title is None and not label and not unlabel:
        raise typer.BadParameter("Give --title, --label or --unlabel.")
    added, handle = options.split_pairs(label), find_session(connect(), session)
    current = handle.get()
    if missing := set(unlabel or ()) - set(current.labels):
        raise MidflightError(f"The session has no label {min(missing)!r}.")
    kept = {key: value for key, value in current.labels.items() if key not in (unlabel or ())}
    labels = kept | added if label or unlabel else None
    updated = handle.update(title=title, labels=labels, if_match=current.etag)
    return print_json(updated) if as_json else say(f"Updated {updated.id}.")


def wait(
    session: SessionId,
    turn: Annotated[str | None, typer.Option(help="A turn's id. By default, the latest.")] = None,
    timeout: Annotated[
        float | None, typer.Option(min=0, help="Give up after these seconds.")
    ] = None,
    final: Annotated[bool, typer.Option("--final", help="Print only the last message.")] = False,
    as_json: Json = False,
) -> None:
    """Wait for a turn to end, and print its reply. Exits with 1 unless it completed."""
    handle = find_session(connect(), session)
    found = [handle.turn(turn)] if turn else handle.turns()
    if not found:
        raise MidflightError("The session has had no prompt.")
    ended = handle.wait(found[-1], timeout=timeout)
    if as_json:
        print_json(ended)
    else:
        print(harmless(ended.final_text if final else ended.text))
    if ended.status != "completed":
        raise MidflightError(f"Turn {ended.status}: {ended.detail or ended.reason}")


def turns(session: SessionId, as_json: Json = False) -> None:
    """List a session's turns, with the model that each ran under."""
    found = find_session(connect(), session).turns()
    if as_json:
        return print_json(found)
    return print_table(
        ["ID", "STATUS", "MODEL", "PROMPT", "REASON"],
        (
            [t.id, state(t.status), (t.config or {}).get("model"), shown(t.prompt), t.reason]
            for t in found
        ),
    )


def transcript(
    session: SessionId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Wait for new events.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one event a line.")] = False,
) -> None:
    """Print a session's conversation."""
    from midflight.cli.chat.screen import JsonScreen, PlainScreen

    handle = find_session(connect(), session)
    screen = JsonScreen() if as_json else PlainScreen(replies_only=False)
    for event in handle.events() if follow else handle.transcript():
        screen.show(event)
    screen.end_line()


def interrupt(
    session: SessionId,
    turn: Annotated[str | None, typer.Option(help="Stop this turn, or nothing.")] = None,
    as_json: Json = False,
) -> None:
    """Stop a session's current turn."""
    stopped = find_session(connect(), session).interrupt(turn)
    if as_json:
        return print_json(stopped)
    nothing = "That turn has already ended." if turn else "No turn is running."
    return say(f"Stopping turn {stopped.turn_id}." if stopped.turn_id else nothing)


def close(
    sessions: Annotated[list[str], typer.Argument(autocompletion=options.complete_session)],
    purge: Annotated[
        bool, typer.Option("--purge", help="Also erase their transcripts and their own files.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Close sessions for good. Unless they are purged, their transcripts stay readable."""
    client = connect()
    handles = [find_session(client, session) for session in sessions]
    for handle in handles:
        handle.close(purge=purge)
        if not as_json:
            say(f"{'Erased' if purge else 'Closed'} {handle.id}.")
    if as_json:
        print_json([{"id": h.id, "purged": True} if purge else h.get() for h in handles])
