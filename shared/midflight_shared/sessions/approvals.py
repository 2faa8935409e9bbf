"""Listing and answering approvals, on any node."""

from sqlalchemy import select

from midflight.types import Approval, Decision, Page
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.sessions.derivation import derivable, refresh
from midflight_shared.sessions.transitions import resolve_approval
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import APPROVALS, ApprovalRow
from midflight_shared.store.unit import Tx


def _view(approval: ApprovalRow) -> Approval:
    return Approval.model_validate(columns_of(approval))


def list_approvals(
    tx: Tx, caller: Caller, session_id: str | None, window: Window
) -> Page[Approval]:
    query = (
        select(APPROVALS)
        .join(SESSIONS, SESSIONS.c.id == APPROVALS.c.session_id)
        .where(APPROVALS.c.decision.is_(None), caller.visible_sessions())
    )
    if session_id:
        query = query.where(APPROVALS.c.session_id == session_id)
    return page_of(read_page(tx, ApprovalRow, query, APPROVALS.c.id, window), _view)


async def answer_approval(
    node: Node, caller: Caller, approval_id: str, decision: Decision, session_id: str | None = None
) -> Approval:
    """With `session_id`, an approval of another session is not found."""
    query = select(APPROVALS).where(APPROVALS.c.id == approval_id)

    def answer(tx: Tx) -> tuple[ApprovalRow, bool]:
        found = tx.first(ApprovalRow, query)
        session = tx.session(found.session_id) if found else None
        if not session or not caller.sees(session) or session_id not in (None, session.id):
            raise NotFound("approval", approval_id)
        if derivable(tx, session):
            refresh(tx, session)  # a tightening that has not fanned out yet comes first
        approval = tx.all(ApprovalRow, query)[0]
        if approval.decision:
            return approval, False
        if tx.now >= approval.expires_at:
            resolve_approval(tx, session, approval, "deny", "expired")
            return approval, False
        resolve_approval(tx, session, approval, decision, "answered", caller.name)
        answered = {"approval": approval.id, "decision": decision}
        audit(tx, caller.name, "approval.answer", session.id, after=answered)
        return approval, True

    approval, won = await node.write(answer)
    if not won:
        detail = f"The approval is already resolved: {approval.decision} ({approval.cause})."
        raise Refusal(409, "approval_resolved", detail, decision=approval.decision)
    return _view(approval)
