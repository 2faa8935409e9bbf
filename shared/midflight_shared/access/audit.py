"""The record of who changed what, written in the transaction that changes it."""

from typing import Any

from midflight_shared.store.tables.access import AUDIT
from midflight_shared.store.unit import Tx


def audit(tx: Tx, by: str, action: str, target: str, before: Any = None, after: Any = None) -> None:
    entry = {"by": by, "action": action, "target": target, "before": before, "after": after}
    tx.insert_at_commit(AUDIT, {"at": tx.now, **entry})
