"""The calls on agents, and `apply`."""

from collections.abc import Mapping
from typing import Any

from midflight import types
from midflight.client.calling import call
from midflight.client.http import Http, path, present
from midflight.types import Config, Page, When
from midflight.types.fleet import TeamRequest
from midflight.types.repositories import RepositoryRequest
from midflight.types.webhooks import WebhookRequest


class AgentCalls:
    _http: Http

    @call
    async def create_agent(
        self,
        name: str,
        provider: str | None = None,
        *,
        config: Config | None = None,
        idempotency_key: str | None = None,
    ) -> types.Agent:
        body = present(name=name, provider=provider, config=config)
        return await self._http.create(types.Agent, path("agents"), body, idempotency_key)

    @call
    async def agents(self) -> list[types.Agent]:
        return await self._http.collect(Page[types.Agent], path("agents"))

    @call
    async def agent(self, name: str) -> types.Agent:
        return await self._http.fetch(types.Agent, "GET", path("agents", name))

    @call
    async def configure_agent(
        self,
        name: str,
        patch: Mapping[str, Any] | None = None,
        /,
        *,
        when: When = "auto",
        if_match: str | None = None,
        **keys: Any,
    ) -> types.EditedAgent:
        """Change an agent's config keys. Its open sessions follow."""
        route, body = path("agents", name, "config"), {**(patch or {}), **keys}
        options = {"query": {"when": when}, "headers": {"If-Match": if_match}}
        return await self._http.fetch(types.EditedAgent, "PATCH", route, body, **options)

    @call
    async def agent_revisions(self, name: str) -> list[types.AgentRevision]:
        route = path("agents", name, "revisions")
        return await self._http.collect(Page[types.AgentRevision], route)

    @call
    async def delete_agent(self, name: str, *, if_match: str | None = None) -> None:
        """Delete an agent, which invalidates its open sessions."""
        await self._http.send("DELETE", path("agents", name), headers={"If-Match": if_match})

    @call
    async def apply(
        self,
        agents: Mapping[str, types.AgentDefinition | dict[str, Any]] | None = None,
        *,
        teams: Mapping[str, TeamRequest | dict[str, Any]] | None = None,
        repositories: Mapping[str, RepositoryRequest | dict[str, Any]] | None = None,
        webhooks: Mapping[str, WebhookRequest | dict[str, Any]] | None = None,
        policy: types.PolicyRequest | dict[str, Any] | None = None,
        prune: bool = False,
        dry_run: bool = False,
        when: When = "auto",
        idempotency_key: str | None = None,
    ) -> types.Applied:
        """Store whole definitions, all or none. `prune` deletes the others of each kind given."""
        body = present(agents=agents, teams=teams, repositories=repositories, policy=policy)
        body |= present(webhooks=webhooks, prune=prune or None, dry_run=dry_run, when=when)
        return await self._http.create(types.Applied, path("apply"), body, idempotency_key)
