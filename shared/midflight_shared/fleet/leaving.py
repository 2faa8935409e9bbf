"""Someone leaves: their access ends, and then their work stops."""

from sqlalchemy import exists, select

from midflight.types import Selector
from midflight.types.leaving import Offboarded
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.access.people import shut_out
from midflight_shared.access.tokens import ADMIN, revoke_where
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.fleet.emergency_stop import interrupt_selection
from midflight_shared.fleet.rollouts.commands import steer
from midflight_shared.fleet.rollouts.states import COMMAND_MOVES
from midflight_shared.node import Node
from midflight_shared.store.tables.access import TOKENS
from midflight_shared.store.tables.rollouts import ROLLOUTS
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.unit import Tx


async def offboard(node: Node, caller: Caller, name: str) -> Offboarded:
    """Repeating it is harmless, and finishes one that was cut short."""
    if name == caller.name:
        raise Refusal(400, "invalid_request", "You cannot offboard yourself; ask another admin.")
    if name == ADMIN.name:
        raise Refusal(400, "invalid_request", "Change MIDFLIGHT_ADMIN_TOKEN to revoke `admin`.")

    def end_access(tx: Tx) -> tuple[int, bool, list[str]]:
        revoked = revoke_where(tx, caller, TOKENS.c.name == name)
        signed_out = shut_out(tx, caller.name, name)
        paused = _pause_rollouts(tx, caller, name)
        has_sessions = select(exists().where(SESSIONS.c.created_by == name))
        if not (revoked or signed_out or paused or tx.connection.scalar(has_sessions)):
            raise NotFound("person", name)
        audit(tx, caller.name, "person.offboard", name)
        return revoked, signed_out, paused

    revoked, signed_out, paused = await node.write(end_access)
    stopped = await interrupt_selection(node, caller, Selector(created_by=name))
    return Offboarded(
        **dict(stopped), revoked_tokens=revoked, signed_out=signed_out, paused_rollouts=paused
    )


def _pause_rollouts(tx: Tx, caller: Caller, name: str) -> list[str]:
    """Whether to finish or undo each is for those who stay to decide."""
    unfinished = select(ROLLOUTS.c.id).where(
        ROLLOUTS.c.created_by == name, ROLLOUTS.c.phase.in_(COMMAND_MOVES["pause"])
    )
    ids = list(tx.connection.scalars(unfinished.order_by(ROLLOUTS.c.id).with_for_update()))
    for rollout_id in ids:
        steer(tx, caller, rollout_id, "pause")
    return ids
