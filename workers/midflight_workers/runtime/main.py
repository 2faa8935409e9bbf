"""`midflight worker`: holds a lease, takes a new one if it is lost, and drains on SIGTERM."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import suppress
from functools import partial

import uvloop
from sqlalchemy.exc import DBAPIError

from midflight_shared import tracing
from midflight_shared.errors import DatabaseUnavailable, StartupError
from midflight_shared.logs import configure_logs
from midflight_shared.node import Node
from midflight_shared.operations.metrics.meter import Meter
from midflight_shared.operations.sweep import drop_unowned_queues
from midflight_shared.periodic import every
from midflight_shared.rules.providers.definition import ProviderDefinition
from midflight_shared.settings import Settings
from midflight_shared.tuning import exit_soon, tune_process
from midflight_workers.errors import ProviderError
from midflight_workers.execution.account import Account
from midflight_workers.execution.sandbox.trial import why_no_sandbox
from midflight_workers.providers.registry import provider_class
from midflight_workers.runtime.consumer import Consumer
from midflight_workers.runtime.incarnation import Runtime
from midflight_workers.runtime.lease import LeaseLost
from midflight_workers.runtime.write_failures import try_storing_events

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


def run_worker(settings: Settings, name: str | None) -> None:
    name = name or f"{socket.gethostname()}-{os.getpid()}"
    if not name.isprintable() or len(name) > 100:
        raise StartupError("--name must be at most 100 printable characters.")
    configure_logs(settings, name)
    tracing.start("worker", name)
    node = Node(settings)
    tune_process()
    uvloop.run(_Worker(node, name).run())
    exit_soon()


def _problem_with(definition: ProviderDefinition) -> str | None:
    try:
        provider_class(definition).command(definition)
        if definition.user:
            Account.named(definition.user).require_reachable()
    except ProviderError as error:
        return str(error)
    return None


def _cause_of(error: BaseException) -> BaseException:
    return _cause_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class _Worker:
    def __init__(self, node: Node, name: str) -> None:
        self._node = node
        self._name = name
        self._stop = asyncio.Event()
        self._hurry = asyncio.Event()

    async def run(self) -> None:
        settings = self._node.settings
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        providers = {name: _problem_with(table) for name, table in settings.providers.items()}
        for name, problem in providers.items():
            if problem:
                level = logging.WARNING if name in settings.file.providers else logging.INFO
                log.log(level, "Provider %s is unavailable: %s", name, problem)
        if no_sandbox := await asyncio.to_thread(why_no_sandbox, settings):
            log.info("Sessions that need a sandbox cannot run here: %s", no_sandbox)
        async with self._node.running(), Meter(self._node).flushing():
            # Celery ends by itself only when told to, as by `celery control shutdown`.
            consumer = Consumer(self._node, self._name, on_end=self._stop.set)
            tidy = partial(drop_unowned_queues, self._node)
            tidying = asyncio.create_task(every(settings.lease_seconds, tidy))
            while await self._await_database():
                runtime = Runtime(self._node, consumer, self._name, providers, no_sandbox)
                await self._incarnate(runtime, providers)
            tidying.cancel()
            await consumer.stop()

    async def _await_database(self) -> bool:
        """Takes no lease until it could store a session's events. False once it should stop."""
        while not self._stop.is_set():
            with suppress(DatabaseUnavailable, DBAPIError):
                await self._node.write(try_storing_events)
                break
            await asyncio.sleep(_RETRY_SECONDS)
        return not self._stop.is_set()

    def _on_signal(self, number: int) -> None:
        if number == signal.SIGINT or self._stop.is_set():
            self._hurry.set()
        self._stop.set()

    async def _incarnate(self, runtime: Runtime, providers: dict[str, str | None]) -> None:
        drained = False
        try:
            await runtime.lease.acquire(providers)
            log.info("Taking sessions")
            async with asyncio.TaskGroup() as tasks:
                running = tasks.create_task(runtime.run())
                await self._stop.wait()
                drained = await self._drain(runtime)
                running.cancel()
        except* LeaseLost as lost:
            log.warning("The lease is lost (%s), so every agent here is stopped", _cause_of(lost))
        except* DatabaseUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
        finally:
            await runtime.lease.give_up(cleanly=drained)

    async def _drain(self, runtime: Runtime) -> bool:
        """False if sessions are left, which the others then take as lost."""
        settings = self._node.settings
        log.info("Draining")
        patient = asyncio.create_task(self._keep_draining(runtime, now=False))
        hurried = asyncio.create_task(self._hurry.wait())
        waits = (patient, hurried)
        try:
            await asyncio.wait(waits, timeout=settings.drain_seconds, return_when="FIRST_COMPLETED")
        finally:  # also when the lease is lost meanwhile
            for wait in waits:
                wait.cancel()
            await asyncio.gather(*waits, return_exceptions=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(settings.interrupt_timeout_seconds + 5):
                await self._keep_draining(runtime, now=True)
                return True
        return False

    async def _keep_draining(self, runtime: Runtime, *, now: bool) -> None:
        while True:
            with suppress(DatabaseUnavailable):
                return await runtime.drain(now=now)
            await asyncio.sleep(_RETRY_SECONDS)
