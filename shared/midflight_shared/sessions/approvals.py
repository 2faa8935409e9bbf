"""Listing and answering approvals, on any node."""

from typing import Any

from sqlalchemy import select

from midflight.types import Approval, ApprovalAnswer, Page
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.node import Node
from midflight_shared.rules.answers import Answer, match_answers
from midflight_shared.sessions.conversations import live_provider
from midflight_shared.sessions.derivation import derivable, refresh
from midflight_shared.sessions.transitions import resolve_approval
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import APPROVALS, ApprovalRow
from midflight_shared.store.unit import Tx

_UNTOLD = "The decision stands, but this provider cannot pass on a message. Send it as a prompt."
_UNRECOGNISABLE = (
    "It is allowed only once: the call has no arguments to know it by, or has a secret in them."
)


def _view(approval: ApprovalRow) -> Approval:
    return Approval.model_validate({**columns_of(approval), **(approval.answer or {})})


def answers_to(tx: Tx, approval_ids: list[str]) -> dict[str, Answer]:
    """Of those that are resolved."""
    if not approval_ids:
        return {}
    query = select(*APPROVALS.c["id", "decision", "answer"]).where(APPROVALS.c.id.in_(approval_ids))
    answers = {}
    for approval_id, decision, said in tx.connection.execute(query):
        if decision:
            said = said or {}
            answers[approval_id] = Answer(
                decision == "allow", said.get("message"), said.get("answers", {})
            )
    return answers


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
    page = page_of(read_page(tx, ApprovalRow, query, APPROVALS.c.id, window), _view)
    asking = SESSIONS.c.id.in_({approval.session_id for approval in page.items})
    named = tx.connection.execute(select(SESSIONS.c.id, SESSIONS.c.title).where(asking))
    titles = dict(named.all())
    for approval in page.items:
        approval.session_title = titles.get(approval.session_id)
    return page


async def answer_approval(
    node: Node,
    caller: Caller,
    approval_id: str,
    given: ApprovalAnswer,
    session_id: str | None = None,
) -> Approval:
    """With `session_id`, an approval of another session is not found."""
    query = select(APPROVALS).where(APPROVALS.c.id == approval_id)
    decision = given.decision or "allow"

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
        traits = tx.settings.traits.get(live_provider(session))
        said = _beyond_the_decision(approval, given, can_tell=not traits or traits.steerable)
        approval.answer, approval.standing = said or None, "scope" in said
        resolve_approval(tx, session, approval, decision, "answered", caller.name)
        answered = {"approval": approval.id, "decision": decision}
        if approval.standing:
            answered["scope"] = given.scope
        audit(tx, caller.name, "approval.answer", session.id, after=answered)
        return approval, True

    approval, won = await node.write(answer)
    if not won:
        detail = f"The approval is already resolved: {approval.decision} ({approval.cause})."
        raise Refusal(409, "approval_resolved", detail, decision=approval.decision)
    return _view(approval)


def _beyond_the_decision(
    approval: ApprovalRow, given: ApprovalAnswer, *, can_tell: bool
) -> dict[str, Any]:
    """What will be done of the rest of an answer, and a warning of what will not."""
    said: dict[str, Any] = {}
    warnings = []
    if given.decision != "deny":
        said["answers"] = match_answers(approval.questions or [], given.answers or {})
    if given.scope == "session" and approval.questions:
        raise Refusal(400, "invalid_request", "scope: a question is answered each time it is asked")
    if given.scope == "session" and approval.call_digest:
        said["scope"] = given.scope
    elif given.scope == "session":
        warnings.append(_UNRECOGNISABLE)
    if (message := (given.message or "").strip()) and can_tell:
        said["message"] = message
    elif message:
        warnings.append(_UNTOLD)
    said["warning"] = " ".join(warnings)
    return {name: value for name, value in said.items() if value}
