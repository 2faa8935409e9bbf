"""The calls on the policy and on teams."""

from collections.abc import Mapping
from typing import Any, Literal

from midflight import types
from midflight.client.calling import call
from midflight.client.http import Http, path, present
from midflight.types import Page
from midflight.types.fleet import Team


class LimitCalls:
    _http: Http

    @call
    async def policy(self) -> types.Policy:
        return await self._http.fetch(types.Policy, "GET", path("policy"))

    @call
    async def set_policy(
        self,
        *,
        max_permission_mode: str | None = None,
        disabled_tools: Mapping[str, list[str]] | None = None,
        require_sandbox: bool | None = None,
        allowed_providers: list[str] | Literal["all"] | None = None,
        allowed_models: list[str] | Literal["all"] | None = None,
        if_match: str | None = None,
    ) -> types.Policy:
        """Replace the cluster's limits. If left out, the first two are lifted and the rest stay."""
        lists = present(allowed_providers=allowed_providers, allowed_models=allowed_models)
        body = {name: None if listed == "all" else listed for name, listed in lists.items()}
        body |= present(require_sandbox=require_sandbox)
        body |= {"max_permission_mode": max_permission_mode, "disabled_tools": disabled_tools}
        headers = {"If-Match": if_match}
        return await self._http.fetch(types.Policy, "PUT", path("policy"), body, headers=headers)

    @call
    async def teams(self) -> list[Team]:
        return await self._http.collect(Page[Team], path("teams"))

    @call
    async def team(self, name: str) -> Team:
        return await self._http.fetch(Team, "GET", path("teams", name))

    @call
    async def set_team(self, name: str, /, *, if_match: str | None = None, **limits: Any) -> Team:
        """Create or replace a team, from the fields of `TeamRequest`. Those left out are lifted."""
        headers = {"If-Match": if_match}
        return await self._http.fetch(Team, "PUT", path("teams", name), limits, headers=headers)

    @call
    async def delete_team(self, name: str, *, if_match: str | None = None) -> None:
        """Delete a team, which invalidates its open sessions."""
        await self._http.send("DELETE", path("teams", name), headers={"If-Match": if_match})
