"""Webhooks, and their deliveries."""

from midflight.types import Name, Page
from midflight.types.webhooks import (
    Delivery,
    DeliveryStatus,
    Resent,
    SavedWebhook,
    Webhook,
    WebhookRequest,
)
from midflight_api.context import CanAdminister, Paged, v1_router
from midflight_shared.fleet import webhooks
from midflight_shared.operations.webhooks import deliveries

router = v1_router("webhooks")


@router.get("/webhooks")
async def list_webhooks(context: CanAdminister, window: Paged) -> Page[Webhook]:
    """List the webhooks."""
    return await context.node.read(lambda tx: webhooks.list_webhooks(tx, window))


@router.put("/webhooks/{name}")
async def put_webhook(name: Name, body: WebhookRequest, context: CanAdminister) -> SavedWebhook:
    """Register a webhook, or replace it. One that exists keeps its secret and its deliveries."""
    node, caller = context.node, context.caller
    return await node.write(lambda tx: webhooks.put_webhook(tx, node.vault, caller, name, body))


@router.get("/webhooks/{name}")
async def get_webhook(name: Name, context: CanAdminister) -> Webhook:
    """Read a webhook."""
    return await context.node.read(lambda tx: webhooks.get_webhook(tx, name))


@router.delete("/webhooks/{name}", status_code=204)
async def delete_webhook(name: Name, context: CanAdminister) -> None:
    """Delete a webhook and its deliveries, the pending ones too."""
    await context.node.write(lambda tx: webhooks.delete_webhook(tx, context.caller, name))


@router.post("/webhooks/{name}/secret")
async def replace_webhook_secret(name: Name, context: CanAdminister) -> SavedWebhook:
    """Make a new secret, which signs every attempt from now on."""
    node, caller = context.node, context.caller
    return await node.write(lambda tx: webhooks.replace_secret(tx, node.vault, caller, name))


@router.get("/webhooks/{name}/deliveries")
async def list_deliveries(
    name: Name,
    context: CanAdminister,
    window: Paged,
    status: DeliveryStatus | None = None,
    session_id: str | None = None,
) -> Page[Delivery]:
    """List deliveries with their attempts, newest first."""
    return await context.node.read(
        lambda tx: deliveries.list_deliveries(tx, name, status, session_id, window)
    )


@router.post("/webhooks/{name}/resend", status_code=202)
async def resend_failed_deliveries(name: Name, context: CanAdminister) -> Resent:
    """Send every failed delivery again, and retry the pending ones now."""
    return await deliveries.resend_failed(context.node, context.caller, name)


@router.post("/webhooks/{name}/deliveries/{delivery_id}/resend", status_code=202)
async def resend_delivery(name: Name, delivery_id: str, context: CanAdminister) -> Delivery:
    """Send one delivery again, with the same id and body."""
    return await context.node.write(
        lambda tx: deliveries.resend(tx, context.caller, name, delivery_id)
    )


@router.post("/webhooks/{name}/deliveries/{delivery_id}/skip")
async def skip_delivery(name: Name, delivery_id: str, context: CanAdminister) -> Delivery:
    """Count a pending delivery as failed, so that those behind it are sent."""
    return await context.node.write(
        lambda tx: deliveries.skip(tx, context.caller, name, delivery_id)
    )
