"""The calls on Git repositories, and on a session's checkout of one."""

from midflight.client.calling import call
from midflight.client.http import WORKER_SECONDS, Http, path, present
from midflight.types import Page
from midflight.types.repositories import Diff, Published, Repository


class RepositoryCalls:
    _http: Http

    @call
    async def set_repository(
        self,
        name: str,
        url: str,
        *,
        secret: str | None = None,
        default_ref: str | None = None,
        setup: str | None = None,
        branch_prefix: str | None = None,
    ) -> Repository:
        """Register a repository, or replace it. `secret` names the secret with its credential."""
        body = present(
            url=url,
            credential={"secret": secret} if secret else None,
            default_ref=default_ref,
            setup=setup,
            branch_prefix=branch_prefix,
        )
        return await self._http.fetch(Repository, "PUT", path("repositories", name), body)

    @call
    async def repository(self, name: str) -> Repository:
        return await self._http.fetch(Repository, "GET", path("repositories", name))

    @call
    async def repositories(self) -> list[Repository]:
        return await self._http.collect(Page[Repository], path("repositories"))

    @call
    async def delete_repository(self, name: str) -> None:
        await self._http.send("DELETE", path("repositories", name))


class CheckoutCalls:
    _http: Http
    id: str

    @call
    async def diff(self, turn_id: str | None = None) -> Diff:
        """What the session has changed since its base, or in one turn."""
        route = path("sessions", self.id, "diff")
        return await self._http.fetch(
            Diff, "GET", route, query={"turn_id": turn_id}, seconds=WORKER_SECONDS
        )

    @call
    async def publish(self, message: str, *, branch: str | None = None) -> Published:
        """Commit what is uncommitted, with `message`, and push. It is safe to call again."""
        route, body = path("sessions", self.id, "publish"), present(message=message, branch=branch)
        return await self._http.fetch(Published, "POST", route, body, seconds=WORKER_SECONDS)
