"""The calls on secrets, tokens and those who hold them."""

from datetime import datetime

from midflight import types
from midflight.client.calling import call
from midflight.client.http import Http, path, present
from midflight.types import Page
from midflight.types.leaving import Offboarded


class AccessCalls:
    _http: Http

    @call
    async def set_secret(self, name: str, value: str) -> types.Secret:
        return await self._http.fetch(types.Secret, "PUT", path("secrets", name), {"value": value})

    @call
    async def secrets(self) -> list[types.Secret]:
        return await self._http.collect(Page[types.Secret], path("secrets"))

    @call
    async def secret(self, name: str) -> types.Secret:
        """A secret's version and stale sessions, never its value."""
        return await self._http.fetch(types.Secret, "GET", path("secrets", name))

    @call
    async def delete_secret(self, name: str) -> None:
        await self._http.send("DELETE", path("secrets", name))

    @call
    async def create_token(
        self,
        name: str,
        role: types.Role,
        *,
        team: str | None = None,
        expires_at: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> types.IssuedToken:
        expiry = expires_at.astimezone().isoformat() if expires_at else None
        body = present(name=name, role=role, team=team, expires_at=expiry)
        return await self._http.create(types.IssuedToken, path("tokens"), body, idempotency_key)

    @call
    async def tokens(self) -> list[types.Token]:
        return await self._http.collect(Page[types.Token], path("tokens"))

    @call
    async def revoke_token(self, id_or_name: str) -> None:
        await self._http.send("DELETE", path("tokens", id_or_name))

    @call
    async def offboard(self, name: str) -> Offboarded:
        """End a person's access, pause their rollouts, and stop their running and queued turns."""
        return await self._http.fetch(Offboarded, "POST", path("people", name, "offboard"))
