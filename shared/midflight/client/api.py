"""The calls that are not about one session."""

from collections.abc import AsyncGenerator, Mapping
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from midflight import types
from midflight.client.address import find_address
from midflight.client.calling import call, streaming_call
from midflight.client.http import Http, path, present
from midflight.client.repositories import RepositoryCalls
from midflight.client.session import SessionApi
from midflight.client.sign_ins import SignInCalls
from midflight.client.transport import Transport
from midflight.types import Config, Page, When

Handle = TypeVar("Handle", bound=SessionApi)
Selection = types.Selector | dict[str, Any]


class Api(RepositoryCalls, SignInCalls, Generic[Handle]):
    _transport_type: type[Transport]
    _session_type: type[Handle]

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 60,
        retry_seconds: float = 60,
    ) -> None:
        """Connect to `url`, else to MIDFLIGHT_URL, else to the local `midflight up`.

        `timeout` is the longest silence from the server, in seconds. Prompts and streams ride
        out an outage of up to `retry_seconds`.
        """
        self._http = Http(find_address(url, token), self._transport_type, timeout, retry_seconds)
        self.url = self._http.url
        self.is_local = self._http.is_local

    # Sessions

    @call
    async def create_session(
        self,
        provider: str | None = None,
        *,
        agent: str | None = None,
        config: Config | None = None,
        labels: Mapping[str, str] | None = None,
        repository: str | None = None,
        ref: str | None = None,
        idempotency_key: str | None = None,
    ) -> Handle:
        """Create a session on a provider or from an agent. Its process starts with a prompt."""
        body = present(
            provider=provider,
            agent=agent,
            config=config,
            labels=labels,
            repository=repository,
            ref=ref,
        )
        created = await self._http.create(
            types.CreatedSession, path("sessions"), body, idempotency_key
        )
        handle = self._session_type(self._http, created.id, created.client_id)
        handle.warnings = created.warnings
        return handle

    def session(self, session_id: str, *, client_id: str | None = None) -> Handle:
        """An existing session. This sends no request."""
        return self._session_type(self._http, session_id, client_id)

    @call
    async def sessions(
        self,
        *,
        status: str | None = None,
        provider: str | None = None,
        agent: str | None = None,
        worker: str | None = None,
        model: str | None = None,
        labels: Mapping[str, str] | None = None,
        drift: bool = False,
        live: bool = False,
        on_fallback: bool = False,
        created_by: str | None = None,
        team: str | None = None,
        id_prefix: str | None = None,
        search: str | None = None,
        order: Literal["oldest", "newest"] = "oldest",
        limit: int | None = None,
    ) -> list[types.Session]:
        """The sessions that match every given filter. `search` looks in titles and ids."""
        return await self._http.collect(
            Page[types.Session],
            path("sessions"),
            limit,
            status=status,
            provider=provider,
            agent=agent,
            worker=worker,
            model=model,
            label=[f"{key}={value}" for key, value in (labels or {}).items()],
            drift=drift or None,
            live=live or None,
            on_fallback=on_fallback or None,
            created_by=created_by,
            team=team,
            id_prefix=id_prefix,
            q=search or id_prefix,  # which is all that an older server knows
            order=order,
        )

    @call
    async def approvals(self, *, session_id: str | None = None) -> list[types.Approval]:
        """The approvals that wait for an answer."""
        route = path("approvals")
        return await self._http.collect(Page[types.Approval], route, session_id=session_id)

    @call
    async def answer(self, approval_id: str, decision: types.Decision) -> types.Approval:
        route = path("approvals", approval_id)
        return await self._http.fetch(types.Approval, "POST", route, {"decision": decision})

    @call
    async def interrupt_all(self, selector: Selection) -> types.Interrupts:
        """Stop the running turns of the selected sessions, and cancel their queued ones."""
        body = {"selector": selector}
        return await self._http.fetch(types.Interrupts, "POST", path("interrupts"), body)

    # Agents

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
        agents: Mapping[str, types.AgentDefinition | dict[str, Any]],
        *,
        dry_run: bool = False,
        when: When = "auto",
        idempotency_key: str | None = None,
    ) -> types.Applied:
        """Store whole agent definitions, all or none."""
        body = {"agents": agents, "dry_run": dry_run, "when": when}
        return await self._http.create(types.Applied, path("apply"), body, idempotency_key)

    # Rollouts

    @call
    async def preview_rollout(
        self, selector: Selection, config: Config, *, canary: int | None = None, when: When = "auto"
    ) -> types.RolloutPreview:
        """What `start_rollout` would do to each session. This changes nothing."""
        body = present(selector=selector, config=config, canary=canary, when=when, dry_run=True)
        return await self._http.fetch(types.RolloutPreview, "POST", path("rollouts"), body)

    @call
    async def start_rollout(
        self,
        selector: Selection,
        config: Config,
        *,
        canary: int | None = None,
        when: When = "auto",
        idempotency_key: str | None = None,
    ) -> types.Rollout:
        body = present(selector=selector, config=config, canary=canary, when=when)
        return await self._http.create(types.Rollout, path("rollouts"), body, idempotency_key)

    @call
    async def rollouts(self, *, limit: int | None = None) -> list[types.Rollout]:
        """Newest first."""
        return await self._http.collect(Page[types.Rollout], path("rollouts"), limit)

    @call
    async def rollout(self, rollout_id: str) -> types.Rollout:
        return await self._http.fetch(types.Rollout, "GET", path("rollouts", rollout_id))

    @streaming_call
    async def watch_rollout(
        self, rollout_id: str, *, interval: float = 0.25
    ) -> AsyncGenerator[types.Rollout, None]:
        """Yield a rollout whenever it changes, until it is completed or rolled back."""
        read = partial(self._http.fetch, types.Rollout, "GET", path("rollouts", rollout_id))
        seen = None
        while True:
            rollout = await self._http.persist(read)
            if rollout != seen:
                yield (seen := rollout)
            if rollout.status in ("completed", "rolled_back"):
                return
            await self._http.transport.sleep(interval)

    @call
    async def rollout_sessions(
        self, rollout_id: str, *, result: str | None = None, limit: int | None = None
    ) -> list[types.RolloutSession]:
        route = path("rollouts", rollout_id, "sessions")
        return await self._http.collect(Page[types.RolloutSession], route, limit, result=result)

    @call
    async def promote_rollout(self, rollout_id: str) -> types.Rollout:
        """Go on past the canaries, or after a pause."""
        return await self._steer(rollout_id, "promote")

    @call
    async def resume_rollout(self, rollout_id: str) -> types.Rollout:
        """End a pause, and go back to the phase before it."""
        return await self._steer(rollout_id, "resume")

    @call
    async def pause_rollout(self, rollout_id: str) -> types.Rollout:
        return await self._steer(rollout_id, "pause")

    @call
    async def roll_back(self, rollout_id: str) -> types.Rollout:
        return await self._steer(rollout_id, "rollback")

    async def _steer(self, rollout_id: str, action: str) -> types.Rollout:
        return await self._http.fetch(types.Rollout, "POST", path("rollouts", rollout_id, action))

    # Secrets, policy and tokens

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
        if_match: str | None = None,
    ) -> types.Policy:
        """Replace the cluster's limits. If left out, the first two are lifted and the rest stay."""
        body = present(require_sandbox=require_sandbox, allowed_providers=allowed_providers)
        body |= {"max_permission_mode": max_permission_mode, "disabled_tools": disabled_tools}
        if allowed_providers == "all":
            body["allowed_providers"] = None
        headers = {"If-Match": if_match}
        return await self._http.fetch(types.Policy, "PUT", path("policy"), body, headers=headers)

    @call
    async def create_token(
        self, name: str, role: types.Role, *, idempotency_key: str | None = None
    ) -> types.IssuedToken:
        body = {"name": name, "role": role}
        return await self._http.create(types.IssuedToken, path("tokens"), body, idempotency_key)

    @call
    async def tokens(self) -> list[types.Token]:
        return await self._http.collect(Page[types.Token], path("tokens"))

    @call
    async def revoke_token(self, id_or_name: str) -> None:
        await self._http.send("DELETE", path("tokens", id_or_name))

    # The cluster

    @call
    async def me(self) -> types.Identity:
        return await self._http.fetch(types.Identity, "GET", path("me"))

    @call
    async def ready(self) -> types.Readiness:
        """Whether SQL, Redis and a worker answer. Not being ready is no error."""
        return await self._http.fetch(types.Readiness, "GET", "/ready", accept=(503,))

    @call
    async def overview(self) -> types.Overview:
        return await self._http.fetch(types.Overview, "GET", path("overview"))

    @call
    async def workers(self) -> list[types.Worker]:
        return await self._http.collect(Page[types.Worker], path("workers"))

    @call
    async def providers(self) -> list[types.Provider]:
        return await self._http.collect(Page[types.Provider], path("providers"))

    @call
    async def models(
        self, provider: str, *, refresh: bool = False, session_id: str | None = None
    ) -> types.Models:
        """A provider's models, version and login. This may take seconds: a worker probes it.

        With `session_id`, they are the models that this session's key can use.
        """
        route = path("providers", provider, "models")
        query = {"refresh": refresh, "session_id": session_id}
        return await self._http.fetch(types.Models, "GET", route, query=query)

    @call
    async def usage(
        self, by: str = "model", *, since: datetime | None = None
    ) -> list[types.UsageRow]:
        """Usage by `session`, `agent`, `model`, `provider` or `label:KEY`."""
        start = since.astimezone().isoformat() if since else None
        return await self._http.collect(Page[types.UsageRow], path("usage"), by=by, since=start)

    @call
    async def audit(
        self, *, target: str | None = None, by: str | None = None, limit: int | None = None
    ) -> list[types.AuditEntry]:
        """Who changed what, newest first."""
        route = path("audit")
        return await self._http.collect(Page[types.AuditEntry], route, limit, target=target, by=by)
