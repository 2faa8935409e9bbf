"""The dry run: what a rollout would do to each session. It changes nothing."""

from collections import Counter
from functools import partial

from sqlalchemy import select

from midflight.types import RolloutPreview, RolloutRequest, RolloutSession
from midflight_shared.access.callers import Caller
from midflight_shared.fleet.rollouts.assess import Assessment, FleetCatalogs, assess
from midflight_shared.fleet.rollouts.commands import check_request
from midflight_shared.fleet.rollouts.reports import all_counts, new_report, session_result
from midflight_shared.fleet.rollouts.states import RESERVES, Result
from midflight_shared.fleet.selection import NOT_OPEN, selected_for_edit, unknown_ids
from midflight_shared.node import Node
from midflight_shared.store.tables.sessions import SESSIONS, SessionRow
from midflight_shared.store.unit import Tx

_BATCH = 250


async def preview(node: Node, caller: Caller, request: RolloutRequest) -> RolloutPreview:
    catalogs = FleetCatalogs(node)
    titles: dict[str, str | None] = {}

    def choose(tx: Tx) -> tuple[list[str], list[str]]:
        check_request(tx, caller, request)
        live_first = (SESSIONS.c.worker_id.is_(None), SESSIONS.c.id)
        wanted = selected_for_edit(caller, request.selector)
        ids = select(SESSIONS.c.id).where(*wanted).order_by(*live_first)
        return list(tx.connection.scalars(ids)), unknown_ids(tx, caller, request.selector)

    def assess_batch(tx: Tx, ids: list[str]) -> dict[str, Assessment]:
        sessions = tx.all(SessionRow, select(SESSIONS).where(SESSIONS.c.id.in_(ids)))
        titles.update((session.id, session.title) for session in sessions)
        return {
            session.id: assess(tx, catalogs, caller, session, request.config, request.when)
            for session in sessions
        }

    ids, unknown = await node.read(choose)
    found = dict.fromkeys(unknown, Assessment(Result.REFUSED, new_report(session=NOT_OPEN)))
    for start in range(0, len(ids), _BATCH):
        found |= await catalogs.read(partial(assess_batch, ids=ids[start : start + _BATCH]))

    standbys = {id_: found[id_].standby for id_ in ids if id_ in found}
    testable = [id_ for id_, standby in standbys.items() if standby is None]
    testable += [id_ for id_, standby in standbys.items() if standby in RESERVES]
    canaries = set(testable[: request.canary or 0])
    items: list[RolloutSession] = [
        session_result(id_, it.result, it.report, canary=id_ in canaries, title=titles.get(id_))
        for id_, it in sorted(found.items())
    ]
    counts = all_counts(Counter(item.result for item in items))
    return RolloutPreview(total=len(items), counts=counts, items=items)
