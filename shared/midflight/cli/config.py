"""`midflight config`, and how config is shown wherever it appears."""

from typing import TYPE_CHECKING

import typer

from midflight.cli import options
from midflight.cli.output import Part, print_json, print_table, shown, state, warn
from midflight.cli.patches import read_patch
from midflight.errors import ApiError, ReconfigureFailed

if TYPE_CHECKING:
    from midflight.types import Config, Reconfigured, Session

CONFIG_HEADERS = ["KEY", "DESIRED", "OBSERVED", "FROM"]


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.SESSIONS_PANEL)(config)


def config(
    session: options.SessionId,
    settings: options.Settings = None,
    when: options.When = "auto",
    as_json: options.Json = False,
) -> None:
    """Show a session's config, or change it while it runs.

    Exits with 1 if any key was unsupported or failed.
    """
    patch = read_patch(settings)
    handle = options.find_session(options.connect(), session)
    if not patch:
        found = handle.get()
        fields = {"config", "overrides", "generation", "observed", "drift"}
        return print_json(found.model_dump(include=fields)) if as_json else print_config(found)
    try:
        result = handle.configure(patch, when=when)
    except ReconfigureFailed as error:
        result = error.result
    except ApiError as error:
        if as_json:
            print_json(error.body)
        raise
    if as_json:
        print_json(result)
    else:
        print_table(["KEY", "VALUE", "RESULT", "REASON"], outcome_rows(patch, result))
    warn(result.warnings)
    raise typer.Exit(1 if result.unsupported or result.failed else 0)


def outcome_rows(patch: "Config", result: "Reconfigured") -> list[list[Part | None]]:
    buckets = {
        "applied": result.applied,
        "deferred": result.deferred,
        "unsupported": result.unsupported,
        "failed": result.failed,
    }
    # The stored value differs from the one sent when it was respelt, inherited or clamped.
    stored = {"provider": result.session.provider, **result.session.config}
    return [
        [
            key,
            shown((patch if bucket == "unsupported" else stored).get(key)),
            state(bucket),
            result.reasons.get(key),
        ]
        for bucket, keys in buckets.items()
        for key in keys
    ]


def config_rows(session: "Session") -> list[list[Part | None]]:
    held = {**session.observed.defaults, **session.observed.config} if session.observed else {}

    def source(key: str) -> str:
        if session.on_fallback and key in ("provider", "model"):
            return "fallback"
        if key in session.overrides:
            return "session" if session.overrides[key] == session.config.get(key) else "limit"
        return (
            ("inherited" if session.agent else "default") if key in session.config else "provider"
        )

    def observed(key: str) -> Part:
        if not session.observed:
            return "no process", "dim"
        if key in session.drift:
            return f"{shown(held.get(key))} (pending)", "yellow"
        return shown(held.get(key))

    return [
        [key, shown(session.config.get(key)), observed(key), (source(key), "dim")]
        for key in {**session.config, **held}
    ]


def print_config(session: "Session") -> None:
    print_table(CONFIG_HEADERS, config_rows(session), empty="No key is set.")
