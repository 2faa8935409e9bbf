"""The calls that are not about one session."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from midflight import types
from midflight.client.access import AccessCalls
from midflight.client.address import find_address
from midflight.client.agents import AgentCalls
from midflight.client.calling import call, streaming_call
from midflight.client.http import Http, path, present
from midflight.client.limits import LimitCalls
from midflight.client.repositories import RepositoryCalls
from midflight.client.session import SessionApi
from midflight.client.sign_ins import SignInCalls
from midflight.client.transport import Transport
from midflight.client.usage import UsageCalls
from midflight.client.webhooks import WebhookCalls
from midflight.types import Config, Page, When
from midflight.types.failures import Failure
from midflight.types.turns import Scope

Handle = TypeVar("Handle", bound=SessionApi)
Selection = types.Selector | dict[str, Any]


class Api(
    AccessCalls,
    AgentCalls,
    LimitCalls,
    RepositoryCalls,
    SignInCalls,
    UsageCalls,
    WebhookCalls,
    Generic[Handle],
):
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
    async def answer(
        self,
        approval_id: str,
        decision: types.Decision | None = None,
        *,
        message: str | None = None,
        scope: Scope = "once",
        answers: Mapping[str, str | Sequence[str]] | None = None,
    ) -> types.Approval:
        """`answers` are for an approval with `questions`, by id. They need no `decision`."""
        body = present(decision=decision, message=message, answers=answers)
        if scope != "once":  # an older server refuses the field
            body["scope"] = scope
        return await self._http.fetch(types.Approval, "POST", path("approvals", approval_id), body)

    @call
    async def interrupt_all(self, selector: Selection) -> types.Interrupts:
        """Stop the running turns of the selected sessions, and cancel their queued ones."""
        body = {"selector": selector}
        return await self._http.fetch(types.Interrupts, "POST", path("interrupts"), body)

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
        self,
        rollout_id: str,
        *,
        result: str | None = None,
        canary: bool | None = None,
        declined: bool | None = None,
        limit: int | None = None,
    ) -> list[types.RolloutSession]:
        route = path("rollouts", rollout_id, "sessions")
        return await self._http.collect(
            Page[types.RolloutSession],
            route,
            limit,
            result=result,
            canary=canary,
            declined=declined,
        )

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
    async def failures(
        self,
        *,
        agent: str | None = None,
        created_by: str | None = None,
        team: str | None = None,
        since: datetime | None = None,
        limit: int | None = 100,
    ) -> list[Failure]:
        """The failed turns of every session, newest first."""
        start = since.astimezone().isoformat() if since else None
        wanted = {"agent": agent, "created_by": created_by, "team": team, "since": start}
        return await self._http.collect(Page[Failure], path("failures"), limit, **wanted)

    @call
    async def audit(
        self, *, target: str | None = None, by: str | None = None, limit: int | None = None
    ) -> list[types.AuditEntry]:
        """Who changed what, newest first."""
        route = path("audit")
        return await self._http.collect(Page[types.AuditEntry], route, limit, target=target, by=by)
