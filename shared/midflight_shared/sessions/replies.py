"""The text of a turn's reply."""

from midflight_shared.store.frames import message_text, stored_events
from midflight_shared.store.tables.turns import TurnRow
from midflight_shared.store.unit import Tx


def reply_fields(tx: Tx, turn: TurnRow) -> dict[str, object]:
    """The fields of a `Turn` that hold its reply."""
    text = turn.text
    if text is None and turn.started_at:
        text = message_text(stored_events(tx.connection, turn.session_id, turn.position), turn.id)
    return {"text": text or ""}
