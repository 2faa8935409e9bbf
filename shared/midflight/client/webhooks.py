"""The calls on webhooks and their deliveries."""

from collections.abc import Sequence
from typing import Any

from midflight.client.calling import call
from midflight.client.http import Http, path, present
from midflight.types import Page, Selector
from midflight.types.webhooks import Delivery, DeliveryStatus, Resent, SavedWebhook, Webhook


class WebhookCalls:
    _http: Http

    @call
    async def set_webhook(
        self,
        name: str,
        url: str,
        events: Sequence[str],
        *,
        selector: Selector | dict[str, Any] | None = None,
    ) -> SavedWebhook:
        """Register a webhook, or replace it. Only a new one's reply has its `secret`."""
        body = present(url=url, events=events, selector=selector)
        return await self._http.fetch(SavedWebhook, "PUT", path("webhooks", name), body)

    @call
    async def webhook(self, name: str) -> Webhook:
        return await self._http.fetch(Webhook, "GET", path("webhooks", name))

    @call
    async def webhooks(self) -> list[Webhook]:
        return await self._http.collect(Page[Webhook], path("webhooks"))

    @call
    async def delete_webhook(self, name: str) -> None:
        await self._http.send("DELETE", path("webhooks", name))

    @call
    async def replace_webhook_secret(self, name: str) -> SavedWebhook:
        """Make a new secret, which signs every attempt from now on."""
        return await self._http.fetch(SavedWebhook, "POST", path("webhooks", name, "secret"))

    @call
    async def deliveries(
        self,
        name: str,
        *,
        status: DeliveryStatus | None = None,
        session_id: str | None = None,
        limit: int | None = 100,
    ) -> list[Delivery]:
        """A webhook's deliveries, newest first."""
        route, wanted = path("webhooks", name, "deliveries"), {"session_id": session_id}
        return await self._http.collect(Page[Delivery], route, limit, status=status, **wanted)

    @call
    async def resend_delivery(self, name: str, delivery_id: str) -> Delivery:
        route = path("webhooks", name, "deliveries", delivery_id, "resend")
        return await self._http.fetch(Delivery, "POST", route)

    @call
    async def resend_failed_deliveries(self, name: str) -> Resent:
        """This also retries the pending ones now."""
        return await self._http.fetch(Resent, "POST", path("webhooks", name, "resend"))

    @call
    async def skip_delivery(self, name: str, delivery_id: str) -> Delivery:
        """Count a pending delivery as failed, so that those behind it are sent."""
        route = path("webhooks", name, "deliveries", delivery_id, "skip")
        return await self._http.fetch(Delivery, "POST", route)
