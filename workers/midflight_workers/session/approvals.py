"""The questions that a program is waiting on. Their answers arrive through SQL."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import orjson

from midflight.types import ApprovalRequested, Config
from midflight.types.events import ApprovalReused
from midflight_shared.encoding import encode_within
from midflight_shared.ids import new_id
from midflight_shared.rules.answers import DENIED, Answer, call_digest
from midflight_shared.rules.masking import MASK
from midflight_shared.rules.permissions import forbids
from midflight_shared.rules.providers.traits import Traits
from midflight_shared.sessions.conversations import live_provider
from midflight_shared.sessions.derivation import refresh
from midflight_shared.sessions.grants import grant_for
from midflight_shared.sessions.transitions import pending_approvals, resolve_approval
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import APPROVALS, ApprovalRow
from midflight_shared.store.unit import Tx
from midflight_workers.session.records import View
from midflight_workers.session.writes import NotOwner, WriteQueue


@dataclass(frozen=True)
class _Request:
    id: str
    tool_call: dict[str, Any]
    tool_name: str | None
    questions: list[dict[str, Any]] | None

    def forbidden_by(self, traits: Traits, config: Config) -> bool:
        # With a secret masked in it, the name could be that of any disabled tool.
        unreadable = MASK in (self.tool_name or "") and bool(config.get("disabled_tools"))
        return unreadable or forbids(traits, config, self.tool_name, self.tool_call.get("kind"))


class Approvals:
    def __init__(
        self, writes: WriteQueue, traits: Traits, timeout: float, granted: Callable[[], Config]
    ) -> None:
        self._traits = traits
        self._granted = granted
        self._writes = writes
        self._timeout = timeout
        self._waiting: dict[str, tuple[asyncio.Future[Answer], _Request]] = {}

    @property
    def waiting(self) -> list[str]:
        return list(self._waiting)

    async def ask(
        self,
        tool_call: dict[str, Any],
        tool_name: str | None,
        questions: list[dict[str, Any]] | None = None,
    ) -> Answer:
        """A call that the config forbids is recorded and denied, without waiting for anyone."""
        request = _Request(new_id("apr"), tool_call, tool_name, questions)
        refuse = request.forbidden_by(self._traits, self._granted())
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting[request.id] = (answer, request)
        try:
            if at_once := await self._writes.run(partial(_ask, request=request, refuse=refuse)):
                return at_once
            with suppress(TimeoutError):
                return await asyncio.wait_for(asyncio.shield(answer), self._timeout)
            if await self._writes.run(partial(_deny, id_=request.id, cause="expired")):
                return DENIED
            return await answer  # answered at the last moment; the actor is about to see it
        except asyncio.CancelledError:
            self._writes.post(partial(_deny, id_=request.id, cause="withdrawn"))
            raise
        except NotOwner:
            return DENIED
        finally:
            del self._waiting[request.id]

    def settle(self, view: View) -> None:
        """An allowed call is still denied if a tightening or a stop has overtaken it."""
        for approval_id, said in view.decisions.items():
            if approval_id in self._waiting:
                answer, request = self._waiting[approval_id]
                if not answer.done():
                    forbidden = request.forbidden_by(self._traits, view.session.ceiling)
                    overtaken = said.allowed and (forbidden or _stopping(view.session))
                    answer.set_result(DENIED if overtaken else said)


def _stopping(session: SessionRow) -> bool:
    return bool(session.interrupt_requested or session.closed_at or session.invalid_reason)


def _ask(tx: Tx, session: SessionRow, request: _Request, refuse: bool) -> Answer | None:
    """None if a person must answer."""
    if not session.closed_at:
        refresh(tx, session)
    provider = live_provider(session)
    refuse = refuse or request.forbidden_by(tx.settings.traits[provider], session.ceiling)
    workspace = (session.observed["config"] if session.observed else {}).get("workspace")
    digest = call_digest(request.tool_call, request.tool_name, provider, workspace)
    if digest and not (refuse or _stopping(session)) and (grant := grant_for(tx, session, digest)):
        reused = ApprovalReused(id=grant, tool_call_id=str(request.tool_call.get("toolCallId")))
        tx.emit(session, reused, session.running_turn)
        return Answer(allowed=True)
    now = tx.now
    approval = ApprovalRow(
        id=request.id,
        session_id=session.id,
        turn_id=session.running_turn,
        tool_name=request.tool_name,
        tool_call=orjson.loads(encode_within(request.tool_call, tx.settings.max_event_bytes // 2)),
        created_at=now,
        expires_at=now + tx.settings.approval_timeout_seconds,
        questions=request.questions,
        call_digest=digest,
    )
    tx.insert(APPROVALS, approval)
    session.pending_approvals += 1
    asked = ApprovalRequested(
        id=approval.id,
        tool_call=approval.tool_call,
        expires_at=datetime.fromtimestamp(approval.expires_at, UTC),
        questions=approval.questions,
    )
    tx.emit(session, asked, approval.turn_id)
    if not refuse:
        return None
    resolve_approval(tx, session, approval, "deny", "policy")
    return DENIED


def _deny(tx: Tx, session: SessionRow, id_: str, cause: str) -> bool:
    pending = [approval for approval in pending_approvals(tx, session) if approval.id == id_]
    for approval in pending:
        resolve_approval(tx, session, approval, "deny", cause)
    return bool(pending)
