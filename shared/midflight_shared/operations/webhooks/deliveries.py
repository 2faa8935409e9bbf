"""What an admin does with deliveries: list them, send them again, or give one up."""

import asyncio
from functools import partial

from sqlalchemy import select, update

from midflight.types import Page
from midflight.types.webhooks import Delivery, Resent
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import NotFound, Refusal
from midflight_shared.fleet.webhooks import find_webhook, hurry
from midflight_shared.node import Node
from midflight_shared.operations.webhooks.line import ROWS_AT_ONCE, WITHOUT_BODY, move_up
from midflight_shared.sessions.deletion import PAUSE_SECONDS
from midflight_shared.store.deliveries import wake_senders
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.webhooks import DELIVERIES, FAILED, PENDING, DeliveryRow
from midflight_shared.store.unit import Tx

_ROW = DELIVERIES.c


def _view(delivery: DeliveryRow) -> Delivery:
    return Delivery.model_validate({**columns_of(delivery), "next_attempt_at": delivery.due_at})


def _find(tx: Tx, name: str, delivery_id: str) -> DeliveryRow:
    query = WITHOUT_BODY.where(_ROW.webhook_id == find_webhook(tx, name).id, _ROW.id == delivery_id)
    if delivery := tx.first(DeliveryRow, query):
        return delivery
    raise NotFound("delivery", delivery_id)


def _afresh(tx: Tx) -> dict[str, object]:
    return {"status": PENDING, "queued_at": tx.now, "due_at": tx.now, "attempt_count": 0}


def list_deliveries(
    tx: Tx, name: str, status: str | None, session_id: str | None, window: Window
) -> Page[Delivery]:
    wanted = {"webhook_id": find_webhook(tx, name).id, "status": status, "session_id": session_id}
    query = WITHOUT_BODY.where(*(_ROW[key] == value for key, value in wanted.items() if value))
    return page_of(read_page(tx, DeliveryRow, query, _ROW.id, window, descending=True), _view)


def resend(tx: Tx, caller: Caller, name: str, delivery_id: str) -> Delivery:
    delivery = _find(tx, name, delivery_id)
    if delivery.status != PENDING:
        tx.save(delivery, **_afresh(tx))
    elif not delivery.claim:
        delivery.due_at = tx.now
    wake_senders(tx)
    audit(tx, caller.name, "webhook.resend", name, after={"delivery": delivery_id})
    return _view(delivery)


def skip(tx: Tx, caller: Caller, name: str, delivery_id: str) -> Delivery:
    delivery = _find(tx, name, delivery_id)
    if delivery.status == PENDING:
        tx.save(delivery, status=FAILED, due_at=None, claim=None)
        move_up(tx, delivery.webhook_id, [delivery.source])
        wake_senders(tx)
        audit(tx, caller.name, "webhook.skip", name, after={"delivery": delivery_id})
    elif delivery.status != FAILED:
        raise Refusal(409, "already_delivered", f"{delivery_id} has been delivered.")
    return _view(delivery)


async def resend_failed(node: Node, caller: Caller, name: str) -> Resent:
    """Oldest first, a batch at a time."""

    def begin(tx: Tx) -> None:
        hurry(tx, find_webhook(tx, name))
        audit(tx, caller.name, "webhook.resend", name)

    def batch(tx: Tx, after: str) -> list[str]:
        own = _ROW.webhook_id == find_webhook(tx, name).id
        failed = select(_ROW.id).where(own, _ROW.status == FAILED, _ROW.id > after)
        ids = list(tx.connection.scalars(failed.order_by(_ROW.id).limit(ROWS_AT_ONCE)))
        tx.connection.execute(update(DELIVERIES).where(_ROW.id.in_(ids)).values(_afresh(tx)))
        wake_senders(tx)
        return ids

    await node.write(begin)
    count, after = 0, ""
    while ids := await node.write(partial(batch, after=after)):
        count, after = count + len(ids), ids[-1]
        await asyncio.sleep(PAUSE_SECONDS)
    return Resent(failed=count)
