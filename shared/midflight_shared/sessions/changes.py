"""Getting a session's work out of its checkout: as a diff, or as a branch on the Git server."""

from contextlib import suppress
from functools import partial

from sqlalchemy import select

from midflight.types.repositories import Diff, Published, PublishRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller, find_session
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.sessions.checkouts import (
    checkout_of,
    find_repository,
    repository_of,
    require_no_turn,
)
from midflight_shared.sessions.checkpoints import (
    diff_name,
    last_checkpoint,
    read_diff,
    whole_diff_name,
)
from midflight_shared.sessions.errands import ask_worker
from midflight_shared.sessions.transitions import TURN_STATE
from midflight_shared.store.tables.repositories import CHECKPOINTS, CheckpointRow
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx


async def turn_diff(node: Node, caller: Caller, session_id: str, turn_id: str) -> Diff:
    def find(tx: Tx) -> tuple[SessionRow, Diff, CheckpointRow | None]:
        session = find_session(tx, caller, session_id)
        nothing = Diff(base=repository_of(session).base)
        turn = tx.first(TurnRow, TURN_STATE, id=turn_id)
        if turn is None or turn.session_id != session_id:
            raise NotFound("turn", turn_id)
        if session.running_turn == turn_id:
            require_no_turn(turn_id)
        its = (CHECKPOINTS.c.session_id == session_id) & (CHECKPOINTS.c.turn_id == turn_id)
        last = select(CHECKPOINTS).where(its).order_by(CHECKPOINTS.c.number.desc())
        return session, nothing, tx.first(CheckpointRow, last)

    session, nothing, checkpoint = await node.read(find)
    if checkpoint is None:
        return nothing
    diff = await read_diff(node, session, diff_name(checkpoint.number))
    return diff or nothing.model_copy(update={"truncated": True})


async def whole_diff(node: Node, caller: Caller, session_id: str) -> Diff:
    """Up to the last checkpoint. A worker works it out when it is first wanted."""
    admit = partial(find_session, caller=caller, session_id=session_id)
    for _ in range(3):
        session, name, unsaved = await node.read(lambda tx: _locate_whole_diff(tx, admit(tx)))
        if name is None:
            await ask_worker(node, session_id, "diff", admit=admit)
            continue
        with suppress(ValueError):  # a later one has replaced it while it was being read
            nothing = Diff(base=repository_of(session).base)
            if diff := await read_diff(node, session, name) if name else nothing:
                diff.truncated |= unsaved
                return diff
    raise Refusal(409, "workspace_busy", "The checkout changes faster than it is read. Try again.")


def _locate_whole_diff(tx: Tx, session: SessionRow) -> tuple[SessionRow, str | None, bool]:
    """Its name, which is empty if nothing has changed and None if it is not stored; and whether
    the checkout holds more.
    """
    repository_of(session)
    checkout, last = checkout_of(tx, session.id), last_checkpoint(tx, session.id, stored=True)
    name = None
    if last is None:
        name = ""
    elif last.number == 1:
        name = diff_name(1)
    elif checkout and checkout.whole_diff == last.number:
        name = whole_diff_name(last.number)
    return session, name, bool(checkout and checkout.unsaved)


async def publish(
    node: Node, caller: Caller, session_id: str, request: PublishRequest
) -> Published:
    def admit(tx: Tx) -> SessionRow:
        session = find_session(tx, caller, session_id)
        repository = repository_of(session)
        prefix = find_repository(tx, repository.name).branch_prefix
        if not (branch := request.branch or repository.branch).startswith(prefix):
            detail = f"branch: {branch!r} does not start with the repository's prefix, {prefix!r}"
            raise Refusal(400, "invalid_request", detail)
        require_no_turn(session.running_turn)
        return session

    branch = request.branch or repository_of(await node.read(admit)).branch
    answer = await ask_worker(
        node, session_id, "publish", admit=admit, branch=branch, message=request.message
    )
    await node.write(lambda tx: audit(tx, caller.name, "session.publish", session_id, after=answer))
    return Published(**answer)
