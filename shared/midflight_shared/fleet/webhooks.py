"""The addresses that are told of events. `operations/webhooks/` does the telling."""

import base64
import os
from typing import Any

from sqlalchemy import bindparam, delete, func, select, text, update

from midflight.types import Page
from midflight.types.webhooks import SavedWebhook, Webhook, WebhookRequest
from midflight_shared.access.audit import audit
from midflight_shared.access.callers import Caller
from midflight_shared.errors import NotFound
from midflight_shared.fleet.layers import lock_limits
from midflight_shared.ids import new_id
from midflight_shared.store.deliveries import wake_senders
from midflight_shared.store.paging import Window, page_of, read_page
from midflight_shared.store.rows import columns_of
from midflight_shared.store.tables.webhooks import DELIVERIES, IS_PENDING, WEBHOOKS, WebhookRow
from midflight_shared.store.unit import Tx
from midflight_shared.vault import Vault

_SECRET_BYTES = 32
_BY_NAME = select(WEBHOOKS).where(WEBHOOKS.c.name == bindparam("name"))
_PENDING = select(func.count()).where(DELIVERIES.c.webhook_id == bindparam("id"), text(IS_PENDING))


def stored_webhook(tx: Tx, name: str) -> WebhookRow | None:
    """Locked if this is a write."""
    return tx.first(WebhookRow, _BY_NAME.with_for_update() if tx.writing else _BY_NAME, name=name)


def find_webhook(tx: Tx, name: str) -> WebhookRow:
    if webhook := stored_webhook(tx, name):
        return webhook
    raise NotFound("webhook", name)


def _fields(tx: Tx, webhook: WebhookRow) -> dict[str, Any]:
    return {**columns_of(webhook), "pending": tx.connection.scalar(_PENDING, {"id": webhook.id})}


def _audited(webhook: WebhookRow) -> dict[str, Any]:
    return {name: getattr(webhook, name) for name in WebhookRequest.model_fields}


def columns_for(request: WebhookRequest) -> dict[str, Any]:
    return {"selector": None, **request.model_dump(exclude_defaults=True)}


def get_webhook(tx: Tx, name: str) -> Webhook:
    return Webhook(**_fields(tx, find_webhook(tx, name)))


def list_webhooks(tx: Tx, window: Window) -> Page[Webhook]:
    found = read_page(tx, WebhookRow, select(WEBHOOKS), WEBHOOKS.c.name, window)
    return page_of(found, lambda webhook: Webhook(**_fields(tx, webhook)))


def put_webhook(
    tx: Tx, vault: Vault, caller: Caller, name: str, request: WebhookRequest
) -> SavedWebhook:
    lock_limits(tx)  # a new name has no row to lock
    columns = {**columns_for(request), "updated_by": caller.name, "updated_at": tx.now}
    before = secret = None
    if webhook := stored_webhook(tx, name):
        before = _audited(webhook)
        tx.save(webhook, **columns)
        hurry(tx, webhook)
    else:
        webhook = WebhookRow(id=new_id("hook"), name=name, **columns)
        secret = _give_secret(vault, webhook)
        tx.insert(WEBHOOKS, webhook)
    audit(tx, caller.name, "webhook.set", name, before, _audited(webhook))
    return SavedWebhook(**_fields(tx, webhook), secret=secret)


def replace_secret(tx: Tx, vault: Vault, caller: Caller, name: str) -> SavedWebhook:
    webhook = find_webhook(tx, name)
    secret = _give_secret(vault, webhook)
    webhook.updated_by, webhook.updated_at = caller.name, tx.now
    audit(tx, caller.name, "webhook.secret", name)
    return SavedWebhook(**_fields(tx, webhook), secret=secret)


def delete_webhook(tx: Tx, caller: Caller, name: str) -> None:
    """Its deliveries are never sent now, and `trim` deletes them."""
    webhook = find_webhook(tx, name)
    tx.connection.execute(delete(WEBHOOKS).where(WEBHOOKS.c.id == webhook.id))
    audit(tx, caller.name, "webhook.delete", name, before=_audited(webhook))


def hurry(tx: Tx, webhook: WebhookRow) -> None:
    """End every pause before a retry, since the receiver may have been repaired."""
    row = DELIVERIES.c
    pausing = (row.webhook_id == webhook.id, row.due_at > tx.now, row.claim.is_(None))
    tx.connection.execute(update(DELIVERIES).where(*pausing).values(due_at=tx.now))
    wake_senders(tx)


def _give_secret(vault: Vault, webhook: WebhookRow) -> str:
    secret = "whsec_" + base64.b64encode(os.urandom(_SECRET_BYTES)).decode()
    webhook.sealed_secret = vault.seal(secret.encode(), webhook.id)
    return secret


def secret_of(vault: Vault, webhook: WebhookRow) -> str:
    return vault.open(webhook.sealed_secret, webhook.id).decode()
