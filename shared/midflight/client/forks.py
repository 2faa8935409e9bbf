"""The call that forks a session."""

from collections.abc import Mapping
from typing import Any

from midflight.client.calling import call
from midflight.client.http import WORKER_SECONDS, Http, path, present
from midflight.types.forks import ForkedSession


class ForkCalls:
    _http: Http
    id: str

    @call
    async def fork(
        self,
        turn_id: str | None = None,
        *,
        config: Mapping[str, Any] | None = None,
        labels: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> ForkedSession:
        """Create a session that goes on from the end of a turn, by default the last."""
        body = present(turn_id=turn_id, config=config, labels=labels)
        route = path("sessions", self.id, "fork")
        return await self._http.create(ForkedSession, route, body, idempotency_key, WORKER_SECONDS)
