"""Stores an event's deliveries in the commit that stores the event."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sqlalchemy import exists, select

from midflight_shared.bus.messages import WEBHOOKS_CHANNEL
from midflight_shared.encoding import encode
from midflight_shared.rules.subscriptions import names_event, selects
from midflight_shared.store.frames import UPDATE, Draft, event_lines, frame
from midflight_shared.store.tables.sessions import SessionRow
from midflight_shared.store.tables.webhooks import DELIVERIES, PENDING, WEBHOOKS

if TYPE_CHECKING:
    from midflight_shared.store.unit import Tx

ANY_WEBHOOK = exists(select(WEBHOOKS.c.id))

_SUBSCRIPTIONS = select(*WEBHOOKS.c["id", "events", "selector"])


def queue_session_events(tx: "Tx", session: SessionRow, drafts: list[Draft]) -> None:
    """`drafts` are the session's newest events."""

    def is_selected(selector: dict[str, Any]) -> bool:
        return selects(selector, vars(session))

    for event_id, draft in enumerate(drafts, session.last_event_id - len(drafts) + 1):
        if draft[0] != UPDATE:  # no webhook can want these, so they cost no query
            queue_event(tx, draft, event_id, session.id, session.id, is_selected)


def queue_event(
    tx: "Tx",
    draft: Draft,
    event_id: int,
    source: str,
    session_id: str | None,
    is_selected: Callable[[dict[str, Any]], bool],
) -> None:
    """The caller holds the lock of `source`, so its deliveries are committed in order."""
    event_type = draft[0].decode()
    webhooks = tx.once("webhooks", lambda: tx.connection.execute(_SUBSCRIPTIONS).all())
    for webhook_id, patterns, selector in webhooks:
        if not (names_event(patterns, event_type) and (not selector or is_selected(selector))):
            continue
        [event] = event_lines(frame([draft], event_id, tx.now).frames)
        delivery = {
            "id": tx.new_id("msg"),
            "webhook_id": webhook_id,
            "source": source,
            "session_id": session_id,
            "event_id": event_id,
            "type": event_type,
            "status": PENDING,
            "queued_at": tx.now,
            "due_at": tx.now,
            "attempt_count": 0,
            "attempts": [],
            "body": b'{"session_id":%b,%b' % (encode(session_id), event.removeprefix(b"{")),
        }
        tx.insert_at_commit(DELIVERIES, delivery)
        wake_senders(tx)


def wake_senders(tx: "Tx") -> None:
    tx.once("senders woken", lambda: tx.outbox.published.append((WEBHOOKS_CHANNEL, b"")))
