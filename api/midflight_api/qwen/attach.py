"""Which session and which folder a Qwen client gets."""

import os
import zlib
from pathlib import Path

from sqlalchemy import func, select

from midflight.types import Config, SessionRequest
from midflight_api.qwen.bodies import QwenSession, QwenSessionRequest
from midflight_shared.access.callers import Caller, find_session
from midflight_shared.cluster.catalogs import Catalogs
from midflight_shared.cluster.lookups import Lookups
from midflight_shared.cluster.workers import loads, roster
from midflight_shared.errors import Refusal
from midflight_shared.sessions import clients
from midflight_shared.sessions.folders import check_workspace
from midflight_shared.sessions.lifecycle import SessionFilter, insert_session
from midflight_shared.settings import Settings
from midflight_shared.store.engine import is_sqlite
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_SCOPE_LABEL = "qwen.scope"


def bound_workspace(settings: Settings) -> Path:
    return settings.extra_workspace_root or settings.workspace_roots[0]


def served_folder(settings: Settings, lookups: Lookups, cwd: str | None) -> Path:
    folder = Path(lookups.from_disk(os.path.realpath, str(bound_workspace(settings) / (cwd or ""))))
    if not any(folder.is_relative_to(root) for root in settings.workspace_roots):
        raise _mismatch(settings, cwd, f"{cwd} is outside the workspace roots")
    return folder


def _mismatch(settings: Settings, cwd: str | None, why: str) -> Refusal:
    folders = {"bound_workspace": str(bound_workspace(settings)), "requested_workspace": cwd}
    return Refusal(400, "workspace_mismatch", f"cwd: {why}.", **folders)


def describe_session(session: SessionRow, client_id: str, *, attached: bool) -> QwenSession:
    return QwenSession(
        session_id=session.id,
        workspace_cwd=session.config["workspace"],
        attached=attached,
        client_id=client_id,
        event_epoch=epoch_of(session),
        has_active_prompt=bool(pending_prompts(session)),
    )


def epoch_of(session: SessionRow) -> str:
    """Event ids never restart, so a session has one epoch for life."""
    return session.id


def pending_prompts(session: SessionRow) -> int:
    return session.queued_turns + bool(session.running_turn)


def create_or_join(
    tx: Tx,
    catalogs: Catalogs,
    caller: Caller,
    request: QwenSessionRequest,
    config: Config,
    client_id: str | None,
) -> QwenSession:
    """`config` is for a new session. One that is joined is left as it is."""
    folder = served_folder(tx.settings, catalogs, request.cwd)
    shared = _shared_sessions(tx, caller) if request.session_scope == "single" else []
    joined = _first_open(tx, [s for s in shared if s.config["workspace"] == str(folder)])
    if not joined:
        try:
            workspace = check_workspace(tx, catalogs, caller, str(folder), None)
            config = {**config, "workspace": workspace}
        except ValueError as error:
            if folder != bound_workspace(tx.settings):
                raise _mismatch(tx.settings, request.cwd, str(error)) from None
            # A member may not work in the folder that we advertise, and gets one of their own.
            joined = _first_open(tx, [s for s in shared if "workspace" not in s.overrides])
    if joined:
        client_id = clients.resume(tx, caller, joined.id, client_id).client_id
        return describe_session(joined, client_id, attached=True)

    _require_room(tx)
    wanted = SessionRequest(config=config, labels={_SCOPE_LABEL: request.session_scope})
    created = insert_session(tx, catalogs, caller, wanted)
    return describe_session(find_session(tx, caller, created.id), created.client_id, attached=False)


def _shared_sessions(tx: Tx, caller: Caller) -> list[SessionRow]:
    """Holds off the caller's other requests until commit, so that only one of them creates."""
    if not is_sqlite(tx.connection):
        key = zlib.crc32(f"{_SCOPE_LABEL} {caller.name}".encode())
        tx.connection.execute(select(func.pg_advisory_xact_lock(key)))
    query = select(SESSIONS).where(
        SESSIONS.c.created_by == caller.name,
        SESSIONS.c.closed_at.is_(None),
        *SessionFilter(labels={_SCOPE_LABEL: "single"}).conditions(),
    )
    return tx.all(SessionRow, query)


def _first_open(tx: Tx, sessions: list[SessionRow]) -> SessionRow | None:
    """Looks again under each session's lock, since a close may have come first."""
    locked = tx.lock(session.id for session in sessions) if sessions else []
    return next((session for session in locked if not session.closed_at), None)


def _require_room(tx: Tx) -> None:
    """The SDK cannot show that a session waits for a worker, so a full cluster says so."""
    workers = roster(tx).able_to_run(tx.settings.file.default_provider)
    load = loads(tx)
    if workers and all(load[worker.id] >= worker.capacity for worker in workers):
        limit = sum(worker.capacity for worker in workers)
        detail = f"The workers hold {limit} live sessions, the limit of MIDFLIGHT_MAX_PROCESSES."
        raise Refusal(503, "session_limit_exceeded", detail, limit=limit, scope="total")
