"""The Python client. Each call is written once and runs either way; see `calling`."""

from typing import Self

from midflight.client.api import Api
from midflight.client.calling import Awaiting, Blocking, finish
from midflight.client.events import Reply, SessionEvent
from midflight.client.session import AsyncSessionClient, SessionClient
from midflight.client.transport import AwaitingTransport, BlockingTransport

__all__ = ["AsyncClient", "AsyncSessionClient", "Client", "Reply", "SessionClient", "SessionEvent"]


class Client(Api[SessionClient], Blocking):
    """A blocking client, which threads may share."""

    _transport_type = BlockingTransport
    _session_type = SessionClient

    def close(self) -> None:
        """Close the connections. Sessions live on."""
        finish(self._http.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Api[AsyncSessionClient], Awaiting):
    """An asyncio client, with the calls of `Client`."""

    _transport_type = AwaitingTransport
    _session_type = AsyncSessionClient

    async def close(self) -> None:
        """Close the connections. Sessions live on."""
        await self._http.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
