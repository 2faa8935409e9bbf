"""The questions that a program is waiting on. Their answers arrive through SQL."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import orjson

from midflight.types import ApprovalRequested, Config
from midflight_shared.encoding import encode_within
from midflight_shared.ids import new_id
from midflight_shared.rules.masking import MASK
from midflight_shared.rules.permissions import forbids
from midflight_shared.rules.providers.traits import Traits
from midflight_shared.sessions.derivation import refresh
from midflight_shared.sessions.transitions import pending_approvals, resolve_approval
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.turns import APPROVALS, ApprovalRow
from midflight_shared.store.unit import Tx
from midflight_workers.session.records import View
from midflight_workers.session.writes import NotOwner, WriteQueue


class Approvals:
    def __init__(
        self, writes: WriteQueue, traits: Traits, timeout: float, granted: Callable[[], Config]
    ) -> None:
        self._traits = traits
        self._granted = granted
        self._writes = writes
        self._timeout = timeout
        self._waiting: dict[str, tuple[asyncio.Future[bool], str | None, object]] = {}

    @property
    def waiting(self) -> list[str]:
        return list(self._waiting)

    async def ask(self, tool_call: dict[str, Any], tool_name: str | None) -> bool:
        """A call that the config forbids is recorded and denied, without waiting for anyone."""
        refuse = _forbids(self._traits, self._granted(), tool_name, tool_call.get("kind"))
        approval_id = new_id("apr")
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[approval_id] = (answer, tool_name, tool_call.get("kind"))
        ask = partial(_ask, id_=approval_id, tool_call=tool_call, name=tool_name, refuse=refuse)
        try:
            if not await self._writes.run(ask):
                return False
            with suppress(TimeoutError):
                return await asyncio.wait_for(asyncio.shield(answer), self._timeout)
            if await self._writes.run(partial(_deny, id_=approval_id, cause="expired")):
                return False
            return await answer  # answered at the last moment; the actor is about to see it
        except asyncio.CancelledError:
            self._writes.post(partial(_deny, id_=approval_id, cause="withdrawn"))
            raise
        except NotOwner:
            return False
        finally:
            del self._waiting[approval_id]

    def settle(self, view: View) -> None:
        """An allowed call is still denied if a tightening or a stop has overtaken it."""
        session = view.session
        stopping = view.interrupted or session.closed_at or session.invalid_reason
        for approval_id, allowed in view.decisions.items():
            if approval_id in self._waiting:
                answer, name, kind = self._waiting[approval_id]
                if not answer.done():
                    permitted = not stopping and not _forbids(
                        self._traits, session.ceiling, name, kind
                    )
                    answer.set_result(allowed and permitted)


def _forbids(traits: Traits, config: Config, name: str | None, kind: object) -> bool:
    # With a secret masked in it, the name could be that of any disabled tool.
    unreadable = MASK in (name or "") and bool(config.get("disabled_tools"))
    return unreadable or forbids(traits, config, name, kind)


def _ask(
    tx: Tx, session: SessionRow, id_: str, tool_call: dict[str, Any], name: str | None, refuse: bool
) -> bool:
    if not session.closed_at:
        refresh(tx, session)
    now = tx.now
    approval = ApprovalRow(
        id=id_,
        session_id=session.id,
        turn_id=session.running_turn,
        tool_name=name,
        tool_call=orjson.loads(encode_within(tool_call, tx.settings.max_event_bytes // 2)),
        created_at=now,
        expires_at=now + tx.settings.approval_timeout_seconds,
    )
    tx.insert(APPROVALS, approval)
    session.pending_approvals += 1
    expires_at = datetime.fromtimestamp(approval.expires_at, UTC)
    asked = ApprovalRequested(id=id_, tool_call=approval.tool_call, expires_at=expires_at)
    tx.emit(session, asked, approval.turn_id)
    if refuse or _forbids(
        tx.settings.traits[session.provider], session.ceiling, name, tool_call.get("kind")
    ):
        resolve_approval(tx, session, approval, "deny", "policy")
    return approval.decision is None


def _deny(tx: Tx, session: SessionRow, id_: str, cause: str) -> bool:
    pending = [approval for approval in pending_approvals(tx, session) if approval.id == id_]
    for approval in pending:
        resolve_approval(tx, session, approval, "deny", cause)
    return bool(pending)
