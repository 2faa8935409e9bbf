"""`Idempotency-Key`: a request that creates something may be sent again, and creates it once.

The key is stored with the reply, in the transaction that creates the thing. Of two requests at
once, the later waits on the key's row, fails to insert it, is run again, and finds the reply.
"""

import hashlib
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel
from sqlalchemy import bindparam, delete, select

from midflight.types import Session
from midflight_shared.access.callers import Caller
from midflight_shared.errors import Refusal
from midflight_shared.store.database import Work
from midflight_shared.store.tables.access import IDEMPOTENCY_KEYS, IdempotencyKeyRow
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault

Reply = TypeVar("Reply", bound=BaseModel)

KEEP_SECONDS = 24 * 3600

_BY_ID = select(IDEMPOTENCY_KEYS).where(IDEMPOTENCY_KEYS.c.id == bindparam("id"))


class IdempotencyConflict(Refusal):
    def __init__(self, noun: str) -> None:
        detail = f"This Idempotency-Key was used with another {noun}."
        super().__init__(409, "idempotency_conflict", detail)


class Idempotency:
    """Of a request with no key, which creates something each time it is sent."""

    def once(self, reply_type: type[Reply], create: Work[Reply]) -> Work[Reply]:
        """The work for a write: `create`, or else the reply that it gave under the same key."""
        return create


NO_KEY = Idempotency()


@dataclass(frozen=True)
class _Keyed(Idempotency):
    vault: Vault
    id: str
    body_digest: str
    session_id: str | None  # that the path names

    def once(self, reply_type: type[Reply], create: Work[Reply]) -> Work[Reply]:
        def work(tx: Tx) -> Reply:
            if earlier := tx.first(IdempotencyKeyRow, _BY_ID, id=self.id):
                if earlier.body_digest != self.body_digest:
                    raise IdempotencyConflict("body")
                stored = self.vault.open(earlier.sealed_reply, self.id)
                return reply_type.model_validate_json(stored)
            claim = IdempotencyKeyRow(id=self.id, body_digest=self.body_digest, created_at=tx.now)
            tx.insert(IDEMPOTENCY_KEYS, claim)
            reply = create(tx)
            claim.sealed_reply = self.vault.seal(reply.model_dump_json().encode(), self.id)
            # A purge removes the replies about its session. A new one outranks the path's.
            claim.session_id = reply.id if isinstance(reply, Session) else self.session_id
            return reply

        return work


def keyed(vault: Vault, caller: Caller, path: str, key: str, body: Any) -> Idempotency:
    # One name can hold tokens of several roles, and a reply may be for the higher one only.
    digest = _digest([caller.name, caller.role, path, key])
    session_id = path.partition("/sessions/")[2].partition("/")[0] or None
    return _Keyed(vault, digest, _digest(body), session_id)


def forget_old_keys(tx: Tx) -> None:
    old = IDEMPOTENCY_KEYS.c.created_at < tx.now - KEEP_SECONDS
    tx.connection.execute(delete(IDEMPOTENCY_KEYS).where(old))


def _digest(value: Any) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()
