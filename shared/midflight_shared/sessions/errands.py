"""An errand is a piece of work that a worker does on a session's workspace, while a caller waits.

It goes to the session's owner, and runs beside any turn. A session with no owner is not placed for
it, so an errand needs no free place, and serves a closed session too. It then goes to the worker
that had the session last, or else to any that could run it.

The session's epoch fences an errand's writes as it does an owner's. If the session moves or the
worker is lost, the errand is sent again, so every kind must be safe to repeat.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from midflight_shared.bus.results import Result
from midflight_shared.cluster.jobs import announce_job, await_job
from midflight_shared.cluster.parcels import KEEP_SECONDS, Contents, Parcel
from midflight_shared.cluster.workers import loads, roster, why_unable
from midflight_shared.errors import DatabaseUnavailable, Refusal
from midflight_shared.ids import new_id
from midflight_shared.node import Node
from midflight_shared.sessions.derivation import derivable, refresh
from midflight_shared.sessions.limits import layers_of
from midflight_shared.store.tables.cluster import JobRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.unit import Tx

# Finds the session, and refuses a caller who may not do this with it.
Admit = Callable[[Tx], SessionRow]

MOVED = "session_moved"
LONGEST_SECONDS = KEEP_SECONDS - 60
_RETRY_SECONDS = 0.2


async def ask_worker(
    node: Node, session_id: str, kind: str, *, admit: Admit, **arguments: Any
) -> Contents:
    """Returns the worker's answer, or raises its `Refusal`."""
    await node.read(admit)  # nothing is stored for a caller who will be refused
    request = Parcel(node, session_id, new_id("request"))
    parcels = [request]
    try:
        async with asyncio.timeout(LONGEST_SECONDS):
            await request.send({"kind": kind, **arguments})
            while True:
                parcels.append(answer := Parcel(node, session_id, new_id("answer")))
                job = await node.write(partial(_send, admit=admit, request=request, answer=answer))
                if job and await _is_answered(node, job):
                    return _accept(await answer.receive())
                await asyncio.sleep(_RETRY_SECONDS)
    except TimeoutError:
        detail = f"The worker did not finish in {LONGEST_SECONDS} s, but may yet. Try again."
        raise Refusal(504, "worker_timeout", detail) from None
    finally:
        with suppress(DatabaseUnavailable):  # they expire
            for parcel in parcels:
                await parcel.discard()


def _send(tx: Tx, admit: Admit, request: Parcel, answer: Parcel) -> JobRow | None:
    """None while the session is about to be taken from a lost owner."""
    session = admit(tx)
    if derivable(tx, session):
        refresh(tx, session)  # whether commands run in a sandbox is decided now
    elif any(layer.require_sandbox for layer in layers_of(tx, session)):
        # The limit may be newer than the close.
        session.config = {**session.config, "sandbox": True}
    worker_id = session.worker_id or _choose_worker(tx, session)
    if not _is_live(tx, worker_id):
        return None
    names = {"session_id": session.id, "request": request.name, "answer": answer.name}
    return announce_job(tx, request.node, "errand", worker_id, epoch=session.epoch, **names)


def _choose_worker(tx: Tx, session: SessionRow) -> str:
    able = roster(tx).able_to_run(session.provider, session.config)
    if not able:
        causes = (why_unable(w, session.provider, session.config) or "" for w in roster(tx).ready)
        cause = min(causes, default="None is ready.")
        raise Refusal(503, "no_worker", f"A worker is needed to reach the workspace. {cause}")
    chosen = min(able, key=lambda w: (w.name != session.worker_name, loads(tx)[w.id]))
    if chosen.name != session.worker_name:
        session.worker_name = chosen.name  # later errands and turns follow it there
        session.epoch += 1
    return chosen.id


def _is_live(tx: Tx, worker_id: str) -> bool:
    return any(worker.id == worker_id for worker in roster(tx).live)


async def _is_answered(node: Node, job: JobRow) -> bool:
    """False if it must be sent again."""
    result: Result | None = None
    while result is None:
        result = await await_job(node, job.id, node.settings.sweep_seconds)
        if result is None and not await node.read(partial(_is_live, worker_id=job.worker_id)):
            return False
    if result.get("code") in (MOVED, "worker_lost"):
        return False
    if "error" in result:
        raise Refusal(502, result["code"], f"The worker could not do it: {result['error']}.")
    return True


def refused(refusal: Refusal) -> Contents:
    """The answer that makes `ask_worker` raise the same refusal."""
    fields = {"status": refusal.status, "code": refusal.code, "detail": refusal.detail}
    return {"refusal": {**refusal.extra, **fields}}


def _accept(answer: Contents) -> Contents:
    if "refusal" in answer:
        raise Refusal(**answer["refusal"])
    return answer
