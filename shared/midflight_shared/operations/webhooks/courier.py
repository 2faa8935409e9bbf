"""Sends deliveries. Every API node has a courier, and each webhook has attempts of its own."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from functools import cached_property, partial
from typing import NoReturn

import httpx

from midflight_shared.bus.messages import WEBHOOKS_CHANNEL
from midflight_shared.errors import DatabaseUnavailable
from midflight_shared.fleet.webhooks import secret_of
from midflight_shared.node import Node
from midflight_shared.operations.webhooks import line
from midflight_shared.operations.webhooks.posting import make_client, post
from midflight_shared.periodic import every
from midflight_shared.sessions.deletion import PAUSE_SECONDS
from midflight_shared.store.tables.webhooks import DeliveryRow

log = logging.getLogger(__name__)

_ATTEMPTS_AT_ONCE = 8  # for each webhook, on each node


class Courier:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._cleanup = AsyncExitStack()
        self._notified = asyncio.Event()
        self._news: dict[str, asyncio.Event] = {}  # of the webhooks that are being served

    async def run(self) -> NoReturn:
        node = self._node
        node.subscriber.listen(WEBHOOKS_CHANNEL, lambda _: self._notified.set())
        async with self._cleanup, asyncio.TaskGroup() as tasks:
            tasks.create_task(every(node.settings.lease_seconds, self._trim))
            await every(0, partial(self._find_work, tasks))

    @cached_property
    def _client(self) -> httpx.AsyncClient:
        client = make_client()
        self._cleanup.push_async_callback(client.aclose)
        return client

    async def _find_work(self, tasks: asyncio.TaskGroup) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._node.settings.sweep_seconds):
                await self._notified.wait()
        self._notified.clear()
        for webhook_id in await self._node.read(line.webhooks_with_work):
            if webhook_id not in self._news:
                self._news[webhook_id] = asyncio.Event()
                tasks.create_task(self._serve(webhook_id))
            self._news[webhook_id].set()

    async def _serve(self, webhook_id: str) -> None:
        """What a failure here leaves claimed comes due again."""
        try:
            async with asyncio.TaskGroup() as attempts:
                await self._send_until_idle(webhook_id, attempts)
        except Exception:
            log.exception("Sending to a webhook failed, and will be tried again")
        finally:
            del self._news[webhook_id]

    async def _send_until_idle(self, webhook_id: str, attempts: asyncio.TaskGroup) -> None:
        node, news = self._node, self._news[webhook_id]
        outcomes: list[line.Outcome] = []
        unrecorded = 0

        async def attempt(url: str, secret: str, delivery: DeliveryRow) -> None:
            seconds = node.settings.webhook_timeout_seconds
            made = await post(lambda: self._client, url, secret, delivery, seconds)
            outcomes.append(line.Outcome(delivery.id, delivery.claim, made))
            news.set()

        while unrecorded or news.is_set():
            await news.wait()
            news.clear()
            known = outcomes.copy()
            if not (room := _ATTEMPTS_AT_ONCE - unrecorded + len(known)):
                continue
            step = partial(line.advance, webhook_id=webhook_id, outcomes=known, room=room)
            try:
                claimed = await node.write(step)
            except DatabaseUnavailable:
                await asyncio.sleep(node.settings.sweep_seconds)
                news.set()
                continue
            if claimed is None:
                return
            del outcomes[: len(known)]
            unrecorded += len(claimed.deliveries) - len(known)
            secret = secret_of(node.vault, claimed.webhook)
            for delivery in claimed.deliveries:
                attempts.create_task(attempt(claimed.webhook.url, secret, delivery))
            if claimed.more:
                news.set()
            if known and not any(outcome.delivered for outcome in known):
                await asyncio.sleep(PAUSE_SECONDS)  # failing fast must not keep the database busy

    async def _trim(self) -> None:
        for webhook_id in await self._node.read(line.surpluses):
            while await self._node.write(partial(line.trim, webhook_id=webhook_id)):
                await asyncio.sleep(PAUSE_SECONDS)
