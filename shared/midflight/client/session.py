"""One session, as one client sees it: prompts that heal, and streams that reconnect."""

import math
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from copy import copy
from functools import partial
from typing import Any
from uuid import uuid4

from midflight import types
from midflight.client.calling import Awaiting, Blocking, call, streaming_call
from midflight.client.events import Frames, Lines, SessionEvent
from midflight.client.files import FileCalls
from midflight.client.forks import ForkCalls
from midflight.client.http import Http, is_outage, parse, path, present
from midflight.client.repositories import CheckoutCalls
from midflight.errors import ApiError, MidflightError, TurnTimeout, Unreachable
from midflight.types.events import TranscriptPage
from midflight.types.turns import Steer

Prompt = str | list[dict[str, Any]]
Schema = Mapping[str, Any]
CLIENT_ID = "Midflight-Client-Id"
LONGEST_POLL_SECONDS = 20  # well below the silence at which proxies give up


class SessionApi(CheckoutCalls, FileCalls, ForkCalls):
    """The calls on one session. `cursor` is the id of the last event that `events` delivered."""

    def __init__(self, http: Http, session_id: str, client_id: str | None = None) -> None:
        self._http = http
        self._path = partial(path, "sessions", session_id)
        self.id = session_id
        self.client_id = client_id
        self.cursor = 0
        self.warnings: dict[str, str] = {}  # by config key, from the call that created it

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    @call
    async def get(self) -> types.Session:
        """The session as it is now, with desired and observed config."""
        return await self._get()

    @call
    async def update(
        self,
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        if_match: str | None = None,
    ) -> types.Session:
        """Set the title, or replace all the labels. An empty title is the first prompt's again."""
        body, headers = present(title=title, labels=labels), {"If-Match": if_match}
        return await self._http.fetch(types.Session, "PATCH", self._path(), body, headers=headers)

    @call
    async def configure(
        self,
        patch: Mapping[str, Any] | None = None,
        /,
        *,
        when: types.When = "auto",
        if_match: str | None = None,
        **keys: Any,
    ) -> types.Reconfigured:
        """Change config keys, given as a mapping or by name. `None` removes an override."""
        return await self._http.fetch(
            types.Reconfigured,
            "PATCH",
            self._path("config"),
            {**(patch or {}), **keys},
            query={"when": when},
            headers={"If-Match": if_match},
        )

    @call
    async def submit(
        self,
        prompt: Prompt,
        *,
        idempotency_key: str | None = None,
        output_schema: Schema | None = None,
    ) -> types.Turn:
        """Queue a prompt, and return as soon as it is accepted."""
        return await self._submit(prompt, idempotency_key, output_schema)

    @call
    async def prompt(
        self,
        prompt: Prompt,
        *,
        idempotency_key: str | None = None,
        timeout: float | None = None,
        output_schema: Schema | None = None,
    ) -> types.Turn:
        """Queue a prompt, and `wait` for the turn. Its `status` says how it ended.

        With a JSON Schema as `output_schema`, a completed turn's `output` is a value that fits.
        """
        return await self._wait(await self._submit(prompt, idempotency_key, output_schema), timeout)

    @streaming_call
    async def stream(
        self,
        prompt: Prompt,
        *,
        idempotency_key: str | None = None,
        output_schema: Schema | None = None,
    ) -> AsyncGenerator[SessionEvent, None]:
        """Queue a prompt when iteration starts, and yield its events up to `turn.ended`."""
        turn = await self._submit(prompt, idempotency_key, output_schema)
        async with aclosing(self._follow(turn)) as events:
            async for event in events:
                yield event

    @call
    async def wait(self, turn: types.Turn, *, timeout: float | None = None) -> types.Turn:
        """The turn, once it has ended. After `timeout` seconds, raises `TurnTimeout`."""
        return await self._wait(turn, timeout)

    @streaming_call
    def follow(self, turn: types.Turn) -> AsyncGenerator[SessionEvent, None]:
        """A turn's events, from its first to `turn.ended`."""
        return self._follow(turn)

    @streaming_call
    async def events(self, *, after: int | None = None) -> AsyncGenerator[SessionEvent, None]:
        """Every event past `after`, or past `cursor`, until the session is closed."""
        async with aclosing(self._events(self.cursor if after is None else after)) as events:
            async for event in events:
                self.cursor = event.id
                yield event

    @call
    async def tail(self, before: int | None = None) -> TranscriptPage:
        """The last events. Pass a page's `before` to get the page before it."""
        route = self._path("transcript", "tail")
        return await self._http.fetch(TranscriptPage, "GET", route, query={"before": before})

    @streaming_call
    async def transcript(self) -> AsyncGenerator[SessionEvent, None]:
        """The events stored so far."""
        cursor = 0
        while True:
            lines, start = Lines(), cursor
            download = self._http.download(self._path("transcript"), query={"after": start or None})
            try:
                async with aclosing(download) as chunks:
                    async for chunk in chunks:
                        for line in lines.feed(chunk):
                            if (event := parse(SessionEvent, line)).id > cursor:
                                cursor = event.id
                                yield event
                return
            except Unreachable:  # the server hangs up on a reader that pauses for long
                if cursor == start:
                    raise

    @call
    async def turns(
        self, *, status: str | None = None, limit: int | None = None
    ) -> list[types.Turn]:
        route = self._path("turns")
        return await self._http.collect(types.Page[types.Turn], route, limit, status=status)

    @call
    async def turn(self, turn_id: str) -> types.Turn:
        return await self._turn(turn_id)

    @call
    async def cancel_turn(self, turn_id: str) -> None:
        """Cancel a turn that is still queued."""
        await self._http.send("DELETE", self._path("turns", turn_id))

    @call
    async def steer(
        self, turn_id: str, prompt: Prompt, *, idempotency_key: str | None = None
    ) -> Steer:
        """Tell a running turn more. If the model never gets it, `steer.undelivered` says so."""
        route = self._path("turns", turn_id, "steer")
        return await self._http.create(Steer, route, {"prompt": prompt}, idempotency_key)

    @call
    async def interrupt(self, turn_id: str | None = None) -> types.Interrupted:
        """Stop that turn unless it has ended, or else the current one. Other turns still run."""
        body = present(turn_id=turn_id) or None
        return await self._http.fetch(types.Interrupted, "POST", self._path("interrupt"), body)

    @call
    async def resume(self) -> types.Attachment:
        """Get a valid client id. `cursor` stays where it is."""
        return await self._resume(self.client_id)

    @call
    async def heartbeat(self) -> types.Heartbeat:
        """Keep the client id from expiring."""
        headers = {CLIENT_ID: self.client_id}
        return await self._http.fetch(
            types.Heartbeat, "POST", self._path("heartbeat"), headers=headers
        )

    @call
    async def detach(self) -> None:
        """Give up the client id. The session lives on."""
        await self._http.send("POST", self._path("detach"), headers={CLIENT_ID: self.client_id})
        self.client_id = None

    @call
    async def close(self, *, purge: bool = False) -> None:
        """End the session for good. Its transcript stays readable, unless `purge` erases it."""
        await self._http.send("DELETE", self._path(), query={"purge": purge or None})

    async def _get(self) -> types.Session:
        return await self._http.fetch(types.Session, "GET", self._path())

    async def _turn(self, turn_id: str, wait: float | None = None) -> types.Turn:
        route = self._path("turns", turn_id)
        return await self._http.fetch(types.Turn, "GET", route, query={"wait": wait})

    async def _resume(self, client_id: str | None) -> types.Attachment:
        attachment = await self._http.fetch(
            types.Attachment, "POST", self._path("resume"), headers={CLIENT_ID: client_id}
        )
        self.client_id = attachment.client_id
        return attachment

    async def _submit(self, prompt: Prompt, key: str | None, schema: Schema | None) -> types.Turn:
        key, body = key or uuid4().hex, {"prompt": prompt, **present(output_schema=schema)}
        try:
            return await self._submit_healing(body, key)
        except MidflightError as error:
            own = copy(error)  # prompts that share a failed resume share its error too
            own.idempotency_key = key
            raise own from error.__cause__

    async def _submit_healing(self, body: dict[str, Any], key: str) -> types.Turn:
        post = partial(self._post_turn, body, key)
        sent = self.client_id
        try:
            return await post(sent)
        except ApiError as error:
            if error.code != "invalid_client_id":
                raise
        await self._http.transport.share((self, sent), partial(self._replace_client_id, sent))
        return await post(self.client_id)

    async def _replace_client_id(self, refused: str | None) -> None:
        if self.client_id == refused:  # otherwise the refusal is a late one
            await self._resume(None)

    async def _post_turn(self, body: dict[str, Any], key: str, client_id: str | None) -> types.Turn:
        headers = {"Idempotency-Key": key, CLIENT_ID: client_id}
        return await self._http.persist(
            lambda: self._http.fetch(
                types.Turn, "POST", self._path("turns"), body, headers=headers
            ),
            through=lambda error: isinstance(error, Unreachable),
        )

    async def _wait(self, turn: types.Turn, timeout: float | None) -> types.Turn:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)

        async def poll() -> types.Turn:
            left = max(0, deadline - time.monotonic())
            return await self._turn(
                turn.id, min(left, LONGEST_POLL_SECONDS, self._http.timeout / 2)
            )

        def passing(error: MidflightError) -> bool:
            return is_outage(error) and time.monotonic() < deadline

        while not (latest := await self._http.persist(poll, passing)).ended_at:
            if time.monotonic() >= deadline:
                late = TurnTimeout(f"Turn {turn.id} is still {latest.status} after {timeout:g} s.")
                late.turn = latest
                raise late
            await self._http.transport.sleep(0.1)  # a stopping or older server answers at once
        return latest

    async def _follow(self, turn: types.Turn) -> AsyncGenerator[SessionEvent, None]:
        async with aclosing(self._events(turn.after_event_id)) as events:
            async for event in events:
                if event.turn_id == turn.id:
                    yield event
                    if event.type == "turn.ended":
                        return

    async def _events(self, cursor: int) -> AsyncGenerator[SessionEvent, None]:
        backoff = self._http.backoff()
        while True:
            frames = Frames()
            headers = {"Last-Event-ID": str(cursor), "Accept": "text/event-stream"}
            download = self._http.download(self._path("events"), headers=headers)
            try:
                async with aclosing(download) as chunks:
                    async for chunk in chunks:
                        backoff.reset()
                        for frame in frames.feed(chunk):
                            event = parse(SessionEvent, frame)
                            cursor = event.id
                            yield event
                # A stream ends in good order when the session closes, and when a server stops.
                session = await self._get()
                if session.status == "closed" and cursor >= session.last_event_id:
                    return
                raise Unreachable(f"{self._http.url} keeps ending the event stream.")
            except MidflightError as error:
                if not is_outage(error):
                    raise
                await backoff.pause_or_raise(error)


class SessionClient(SessionApi, Blocking):
    """A session of a `Client`."""


class AsyncSessionClient(SessionApi, Awaiting):
    """A session of an `AsyncClient`."""
