"""Votes on permission requests, which are our approvals."""

from typing import Any

from sqlalchemy import select

from midflight.types import ApprovalAnswer
from midflight_api.context import Context
from midflight_api.qwen.bodies import QwenCancelled, QwenVote
from midflight_api.qwen.frames import DECISIONS
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.sessions.approvals import answer_approval
from midflight_shared.store.tables.sessions import SESSIONS
from midflight_shared.store.tables.turns import APPROVALS, ApprovalRow


async def cast_vote(
    context: Context, request_id: str, vote: QwenVote, session_id: str | None = None
) -> dict[str, Any]:
    outcome = vote.outcome
    decision = "deny" if isinstance(outcome, QwenCancelled) else DECISIONS.get(outcome.option_id)
    if decision:
        await answer_approval(
            context.node, context.caller, request_id, ApprovalAnswer(decision=decision), session_id
        )
        return {}
    # A request that is gone is a 404, whichever option the vote names.
    pending = (
        select(APPROVALS)
        .join(SESSIONS, SESSIONS.c.id == APPROVALS.c.session_id)
        .where(APPROVALS.c.id == request_id, APPROVALS.c.decision.is_(None))
        .where(context.caller.visible_sessions())
    )
    if not await context.node.read(lambda tx: tx.first(ApprovalRow, pending)):
        raise NotFound("approval", request_id)
    raise Refusal(400, "invalid_option_id", f"optionId: choose {' or '.join(DECISIONS)}.")
