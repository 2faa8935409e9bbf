"""The methods that an editor calls."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, run_agent, schema
from pydantic import BaseModel

from midflight import ApiError, AsyncClient, MidflightError
from midflight.acp.editor import Editor, Json
from midflight.acp.open_session import OpenSession
from midflight.acp.opening import FOLDER_LABEL, McpServer, Project, Source
from midflight.acp.outages import CLIENT_RETRY_SECONDS, patiently

_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
}
_NOT_FOUND, _INVALID_PARAMS, _INTERNAL_ERROR = -32002, -32602, -32603
_CODES = {400: _INVALID_PARAMS, 401: -32000, 404: _NOT_FOUND}
_MOST_LISTED = 1000


async def serve(source: Source) -> None:
    """Until the editor closes standard input. Sessions and their turns go on."""
    await run_agent(cast(Agent, ClusterAgent(source)))


@contextmanager
def _errors_in_words() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        remedy = " Check MIDFLIGHT_TOKEN, or run `midflight login`." if error.status == 401 else ""
        code = _CODES.get(error.status, _INTERNAL_ERROR)
        raise RequestError(code, error.detail + remedy, {"code": error.code}) from error
    except MidflightError as error:
        raise RequestError(_INTERNAL_ERROR, str(error)) from error


class ClusterAgent:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._capabilities = schema.ClientCapabilities()
        self._sessions: dict[str, OpenSession] = {}
        self._has_answered = False

    @cached_property
    def _client(self) -> AsyncClient:
        """Made on first use: an editor shows a request's error, but seldom why a process ended."""
        return AsyncClient(retry_seconds=CLIENT_RETRY_SECONDS)

    def on_connect(self, connection: Client) -> None:
        self._connection = connection

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._capabilities = client_capabilities or self._capabilities
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities.model_validate(_CAPABILITIES),
            agent_info=schema.Implementation(name="midflight", version=version("midflight")),
            auth_methods=[],
        )

    async def new_session(
        self, cwd: str, mcp_servers: list[McpServer], **_: Any
    ) -> schema.NewSessionResponse:
        with _errors_in_words():
            project = await self._project(cwd, mcp_servers)
            session_id = await project.create_session(self._source)
            opened = await self._open(session_id, project, replay=False)
        return schema.NewSessionResponse.model_validate({"sessionId": session_id, **opened})

    async def load_session(
        self, session_id: str, cwd: str, mcp_servers: list[McpServer], **_: Any
    ) -> schema.LoadSessionResponse:
        with _errors_in_words():
            opened = await self._open(
                session_id, await self._project(cwd, mcp_servers), replay=True
            )
        return schema.LoadSessionResponse.model_validate(opened)

    async def resume_session(
        self, session_id: str, cwd: str, mcp_servers: list[McpServer] | None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with _errors_in_words():
            project = await self._project(cwd, mcp_servers or [])
            opened = await self._open(session_id, project, replay=False)
        return schema.ResumeSessionResponse.model_validate(opened)

    async def list_sessions(self, cwd: str | None, **_: Any) -> schema.ListSessionsResponse:
        """A session is listed under the folder that an editor made it for, or else its own."""
        with _errors_in_words():
            project = await self._project(cwd or os.sep, [])
            newest = partial(self._client.sessions, order="newest", limit=_MOST_LISTED)
            found = await patiently(newest)
            if cwd:
                made_here = await patiently(partial(newest, labels={FOLDER_LABEL: project.label}))
                found = [*filter(project.is_workspace_of, found), *made_here]
        by_id = {session.id: session for session in found if session.status != "closed"}
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=session.id,
                    title=session.title,
                    cwd=cwd or session.labels.get(FOLDER_LABEL) or session.config["workspace"],
                )
                for session in sorted(by_id.values(), key=lambda s: s.created_at, reverse=True)
            ]
        )

    async def prompt(
        self, session_id: str, prompt: list[BaseModel], **_: Any
    ) -> schema.PromptResponse:
        blocks = [one.model_dump(mode="json", by_alias=True, exclude_none=True) for one in prompt]
        with _errors_in_words():
            stop_reason = await self._opened(session_id).prompt(blocks)
        return schema.PromptResponse.model_validate({"stopReason": stop_reason})

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            await session.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await self.set_config_option(session_id, "mode", mode_id)

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        pickers = self._opened(session_id).pickers
        with _errors_in_words():
            await pickers.choose(config_id, value)
        reply = {"configOptions": pickers.options}
        return schema.SetSessionConfigOptionResponse.model_validate(reply)

    async def close_session(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.pop(session_id, None):
            await session.close()

    async def _project(self, cwd: str, servers: list[McpServer]) -> Project:
        if not os.path.isabs(cwd) or "\0" in cwd:
            raise RequestError(_INVALID_PARAMS, f"cwd must be an absolute path, not {cwd!r}.")
        if not self._has_answered:  # a wrong address is reported at once, and not waited out
            await self._client.me()
            self._has_answered = True
        return Project(self._client, cwd, servers)

    async def _open(self, session_id: str, project: Project, *, replay: bool) -> Json:
        editor = Editor(self._connection, self._capabilities, session_id)
        session = self._sessions.get(session_id) or OpenSession(self._client, editor)
        await session.open(project, replay=replay)
        self._sessions[session_id] = session
        return {"modes": session.pickers.modes, "configOptions": session.pickers.options}

    def _opened(self, session_id: str) -> OpenSession:
        if session_id not in self._sessions:
            raise RequestError(
                _NOT_FOUND, f"The session {session_id!r} is not open. Load it first."
            )
        return self._sessions[session_id]
