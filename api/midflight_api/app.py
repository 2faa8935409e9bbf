"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.telemetry import TelemetryConfig

from midflight_api import qwen
from midflight_api.console import mount_console
from midflight_api.ignored import NameIgnoredParameters
from midflight_api.openapi import describe_guard_and_problems
from midflight_api.problems import answer_with_problems
from midflight_api.readiness import ReadinessCheck
from midflight_api.routes import (
    agents,
    cluster,
    credentials,
    failures,
    files,
    health,
    operations,
    repositories,
    rollouts,
    sessions,
    sign_in,
    teams,
    turns,
    webhooks,
)
from midflight_api.streams import Streams
from midflight_shared import tracing
from midflight_shared.fleet.catch_up import catch_up
from midflight_shared.node import Node
from midflight_shared.operations.metrics.meter import Meter
from midflight_shared.operations.sweep import sweep
from midflight_shared.operations.webhooks.courier import Courier
from midflight_shared.periodic import every

_ROUTERS = (
    turns.router,
    sessions.router,
    agents.router,
    cluster.router,
    credentials.router,
    repositories.router,
    teams.router,
    failures.router,
    sign_in.router,
    sign_in.open_router,
    files.router,
    rollouts.router,
    operations.router,
    webhooks.router,
    qwen.router,
    health.router,
)
_UNTRACED = ("/health", "/ready", "/metrics", "/console")


def _request_spans() -> TelemetryConfig | None:
    if not tracing.exporter:
        return None
    return TelemetryConfig(
        tracer_provider=tracing.exporter.provider,
        operation_spans=False,
        auto_configure=False,
        exclude=lambda scope: scope["path"].startswith(_UNTRACED),
    )


def create_app(node: Node) -> FastAPI:
    streams = Streams(node)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        seconds = node.settings.sweep_seconds
        heartbeat_seconds = node.settings.stream_heartbeat_seconds
        async with node.running(), Meter(node).flushing(), asyncio.TaskGroup() as tasks:
            chores = [
                tasks.create_task(every(seconds / 2, streams.notice_missed_events)),
                tasks.create_task(every(seconds, streams.end_revoked_streams)),
                tasks.create_task(every(heartbeat_seconds, streams.send_heartbeats)),
                tasks.create_task(every(seconds, lambda: catch_up(node))),
                # Also here, so that a lost turn ends even when no worker is left.
                tasks.create_task(every(seconds, lambda: sweep(node))),
                tasks.create_task(Courier(node).run()),
            ]
            yield
            for chore in chores:
                chore.cancel()

    app = FastAPI(
        title="midflight",
        summary="Coding-agent sessions that can be reconfigured while they run.",
        version=version("midflight"),
        lifespan=lifespan,
        docs_url=None,  # both pages load scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry=_request_spans(),
    )
    app.state.node = node
    app.state.streams = streams
    app.state.check_readiness = ReadinessCheck(node)
    app.add_middleware(NameIgnoredParameters)
    answer_with_problems(app)
    for router in _ROUTERS:
        app.include_router(router)
    mount_console(app)
    describe_guard_and_problems(app)
    return app
