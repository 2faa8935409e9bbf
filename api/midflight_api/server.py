"""`midflight api`: one API node, in the foreground."""

import asyncio
import logging
import socket
from contextlib import suppress

import uvicorn
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from midflight_api.app import create_app
from midflight_api.stalls import WatchedConnection
from midflight_api.streams import Streams
from midflight_shared import tracing
from midflight_shared.launch.addresses import listen, local_url
from midflight_shared.logs import configure_logs
from midflight_shared.node import Node
from midflight_shared.periodic import every
from midflight_shared.settings import Settings
from midflight_shared.tuning import exit_soon, tune_process

log = logging.getLogger(__name__)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, streams: Streams, stall_seconds: float) -> None:
        super().__init__(config)
        self._streams = streams
        self._stall_seconds = stall_seconds

    async def main_loop(self) -> None:
        watch = asyncio.create_task(every(self._stall_seconds / 6, self._close_stalled))
        try:
            await super().main_loop()
        finally:
            watch.cancel()

    async def _close_stalled(self) -> None:
        for connection in list(self.server_state.connections):
            if isinstance(connection, WatchedConnection):
                connection.close_if_stalled(self._stall_seconds)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Streams never end by themselves; their readers reconnect to another node.
        self._streams.close()
        await super().shutdown(sockets)


def _open_to(origins: list[str], app: ASGIApp) -> ASGIApp:
    """Around the whole application, so that a page can read a 500 too. No cookie is allowed."""
    if not origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=origins,
        allow_methods=["*"],
        allow_headers=["*"],
        expose_headers=["*"],
        allow_private_network=True,
    )


def serve(settings: Settings, host: str, port: int) -> None:
    configure_logs(settings, "api")
    tracing.start("api", f"{socket.gethostname()}:{port}")
    listener = listen(host, port)
    _ = settings.admin_token_value  # generated now, so that it can be read before the first call
    app = create_app(Node(settings))
    config = uvicorn.Config(
        _open_to(settings.cors_origins, app),
        http=WatchedConnection,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        # Longer than a proxy's own, so that it never reuses a connection that we are closing.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=10,
    )
    tune_process()
    log.info("Listening on %s", local_url(host, port))
    with suppress(KeyboardInterrupt):
        _Server(config, app.state.streams, settings.stall_timeout_seconds).run([listener])
    exit_soon()
