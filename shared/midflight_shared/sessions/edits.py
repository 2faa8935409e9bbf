"""Editing one session: check, validate, commit, and only then touch its process."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from midflight.types import Config, Reconfigured, When
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, require_match, require_open
from midflight_shared.bus.results import Result
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.cluster.jobs import answer_seconds, ask_owner, await_job
from midflight_shared.errors import DatabaseUnavailable, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.buckets import Buckets, Outcome, sort_into_buckets
from midflight_shared.rules.keys import Patch
from midflight_shared.rules.locks import require_unlocked
from midflight_shared.rules.permissions import tightening
from midflight_shared.rules.switching import OWN_KEYS, warnings_of_switch
from midflight_shared.sessions.choices import Sources
from midflight_shared.sessions.clients import admit
from midflight_shared.sessions.conversations import chosen_provider
from midflight_shared.sessions.derivation import Derivation, derivation_of, refresh, with_edit
from midflight_shared.sessions.gates import (
    check_fallback,
    check_switch,
    check_values,
    provider_after,
    refuse_choice,
    refuse_unsupported,
    require_keys,
    require_provider,
)
from midflight_shared.sessions.lifecycle import etag_of, session_view
from midflight_shared.store.rows import row_from
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

_ON_FALLBACK = "Stored, but the session is on a fallback until its first choice has cooled down."
_UNANSWERED = (
    "The session's worker has not confirmed it. The process is tightened when the worker answers, "
    "or killed when its lease runs out."
)


@dataclass(frozen=True)
class Edit:
    """A committed edit, whose effect on a live process is still to be heard."""

    session: SessionRow
    patch: Patch
    job_id: str | None


def check_edit(
    tx: Tx, catalogs: Catalogs, caller: Caller, session: SessionRow, raw: Mapping[str, Any]
) -> tuple[Patch, Derivation]:
    """The first two gates. Changes nothing; returns the patch and the config it would give."""
    sources = Sources.of(tx, session)
    if sources.agent:
        require_unlocked(raw, sources.agent.config)
    before = sources.first_choice()
    provider = provider_after(tx, raw, before.provider, removed=sources.inherited_provider)
    switching = provider != before.provider
    current = sources.on(provider).config if switching else before.config
    patch = check_values(
        tx, catalogs, caller, provider, raw, current=current, own_workspace=session.own_workspace
    )
    if not patch.accepted or (switching and patch.unsupported):
        raise refuse_unsupported(patch)
    if switching:
        implied = check_switch(tx, catalogs, before, sources.patched(patch.accepted))
        warnings = warnings_of_switch(before.config, tx.settings.traits[provider])
        patch = replace(patch, implied=implied, warnings=patch.warnings | warnings)
    after = derivation_of(tx, session, patch.changes)
    if after.problem and not before.problem:
        raise refuse_choice(tx, catalogs, after.first_choice, after.problem)
    catalogs.verify(tx, after.first_choice.provider, after.first_choice.config, patch.accepted)
    if patch.accepted.get("fallback"):
        check_fallback(tx, catalogs, sources.patched(patch.changes))
    return patch, after


def commit_edit(tx: Tx, node: Node, session: SessionRow, patch: Patch, when: str, by: str) -> Edit:
    """The third gate. The session must be locked and refreshed."""
    before = {key: session.overrides.get(key) for key in patch.changes}
    audit(tx, by, "session.configure", session.id, before, patch.changes)
    session.timing = with_edit(session.timing, patch.accepted, when, tx.now)
    session.edits += 1
    refresh(tx, session, by, patch.changes)
    return Edit(session, patch, ask_owner(tx, node, session))


async def settle_edit(node: Node, edit: Edit) -> tuple[Buckets, SessionRow]:
    """Wait for the session's worker, and say what became of each key."""
    edited = latest = edit.session
    outcome = Outcome()
    if edit.job_id:
        result = await await_job(node, edit.job_id, answer_seconds(node))
        outcome = _unanswered(edited) if result is None else Outcome.model_validate(result)
        latest = await _latest(node, edited, result)
    overruled = {
        key: why
        for key, value in edit.patch.accepted.items()
        if (why := why_overruled(key, value, edited.config, latest.config))
    }
    if latest.on_fallback:
        waiting = OWN_KEYS.intersection(edit.patch.accepted)
        overruled = dict.fromkeys(waiting, _ON_FALLBACK) | overruled
    if latest.invalid_reason:
        blocked = f"Stored, but the session is invalid: {latest.invalid_reason}."
        overruled = dict.fromkeys(edit.patch.accepted, blocked) | overruled
    support = node.settings.traits[chosen_provider(edited)].keys
    return sort_into_buckets(edit.patch, outcome, support, overruled), latest


async def _latest(node: Node, edited: SessionRow, result: Result | None) -> SessionRow:
    if result and "session" in result:
        return row_from(SessionRow, result["session"])
    with suppress(DatabaseUnavailable):  # the edit is stored, so the reply is no error
        return await node.read(lambda tx: tx.session(edited.id) or edited)
    return edited


def _unanswered(session: SessionRow) -> Outcome:
    busy = session.observed and (session.running_turn or session.observed["background"])
    held = session.observed["config"] if session.observed else {}
    loose = list(tightening(held, session.ceiling)) if busy else []
    return Outcome(failed=loose, reasons=dict.fromkeys(loose, _UNANSWERED))


def why_overruled(key: str, value: Any, committed: Config, latest: Config) -> str | None:
    if committed.get(key) != latest.get(key):
        return "A later edit has replaced it."
    if key in ("permission_mode", "budget_usd") and value not in (None, committed.get(key)):
        return f"Stored, but a limit holds the session to {committed[key]}."
    if key == "sandbox" and value is False and committed.get(key):
        return "Stored, but a limit keeps the session in a sandbox."
    if key == "network" and value and not committed.get("sandbox"):
        return "Stored, but it limits only a session that has `sandbox` true."
    if key == "disabled_tools" and value == [] and committed.get(key):
        # A longer list adds to the limits' own, and is held in full.
        return f"Stored, but a limit keeps {', '.join(committed[key])} disabled."
    return None


async def reconfigure(
    node: Node,
    caller: Caller,
    session_id: str,
    raw: Mapping[str, Any],
    *,
    when: When = "auto",
    if_match: str | None = None,
    client_id: str | None = None,
) -> Reconfigured:
    catalogs = Catalogs(node)

    def commit(tx: Tx) -> Edit:
        session = admit(tx, caller, session_id, client_id)
        require_open(session)
        require_keys(raw)
        require_provider(tx, session.provider)
        refresh(tx, session)
        require_match(if_match, etag_of(session))
        patch, _ = check_edit(tx, catalogs, caller, session, raw)
        return commit_edit(tx, node, session, patch, when, caller.name)

    edit = await catalogs.write(commit)
    buckets, session = await settle_edit(node, edit)
    reply = Reconfigured(
        **asdict(buckets), warnings=edit.patch.warnings, session=session_view(session)
    )
    if reply.failed:
        detail = "; ".join(f"{key}: {reply.reasons[key]}" for key in reply.failed)
        body = reply.model_dump(mode="json")
        raise Refusal(409, "reconfigure_failed", detail, stored=True, **body)
    return reply
