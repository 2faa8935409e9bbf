"""Creating a session for the editor's folder, and saying what of the editor it cannot use."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from acp import schema

from midflight import ApiError, AsyncClient, Client
from midflight.acp.outages import patiently
from midflight.cli.repository_option import choose_repository, is_folder
from midflight.types import Config, Session

McpServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio

FOLDER_LABEL = "editor.folder"
_LONGEST_LABEL = 400


@dataclass(frozen=True)
class Source:
    """What new sessions are made from: the command's options."""

    provider: str | None
    agent: str | None
    repository: str | None


class Project:
    """The folder that the editor has open, and the MCP servers that it offers."""

    def __init__(self, client: AsyncClient, folder: str, servers: Sequence[McpServer] = ()) -> None:
        self._client = client
        self._folder = os.path.realpath(folder)
        self._servers = servers
        self._refusals: dict[str, str] = {}  # by config key
        self._warnings: dict[str, str] = {}
        self.label = os.path.normpath(folder)[-_LONGEST_LABEL:]

    def is_workspace_of(self, session: Session) -> bool:
        """On another machine, the same path is another folder."""
        return self._client.is_local and session.config.get("workspace") == self._folder

    async def create_session(self, source: Source) -> str:
        repository, ref = await asyncio.to_thread(self._choose_repository, source.repository)
        config = {} if repository else await patiently(partial(self._wanted_config, source.agent))
        while True:
            create = partial(
                self._client.create_session,
                source.provider,
                agent=source.agent,
                config=config,
                labels={FOLDER_LABEL: self.label},
                repository=repository,
                ref=ref,
                idempotency_key=uuid4().hex,
            )
            try:
                created = await patiently(create)
            except ApiError as error:
                if not config.keys() & error.reasons.keys():
                    raise
                self._refusals |= error.reasons
                # The editor's servers are for its folder, so they do not go on without it.
                dropped = {"mcp_servers", *error.reasons}
                config = {key: value for key, value in config.items() if key not in dropped}
            else:
                self._warnings = created.warnings
                return created.id

    def caveats(self, session: Session) -> list[str]:
        found = [f"{key}: {doubt}" for key, doubt in self._warnings.items()]
        if not self.is_workspace_of(session):
            found.append(self._elsewhere(session))
        held = session.config.get("mcp_servers") or {}
        if unused := [server.name for server in self._servers if server.name not in held]:
            why = self._refusals.get("mcp_servers") or (
                "only a new session in the editor's folder is given them, and only those that "
                "are a command with no `env`, since the config would show its keys"
            )
            found.append(
                f"The session cannot use the editor's MCP servers ({', '.join(unused)}): {why}. "
                "An admin can add them to its `mcp_servers`."
            )
        return found

    def _elsewhere(self, session: Session) -> str:
        start = f"The session does not work in the editor's folder, {self._folder}, but in"
        if checkout := session.repository:
            return (
                f"{start} its own checkout of {checkout.name} at {checkout.ref}. "
                f"`midflight diff {session.id}` prints its changes."
            )
        why = f" ({self._refusals['workspace']})" if "workspace" in self._refusals else ""
        return (
            f"{start} {session.config.get('workspace')} on a worker{why}. "
            "It sees only the files that you attach, and cannot change yours."
        )

    def _choose_repository(self, given: str | None) -> tuple[str | None, str | None]:
        if given is None or not is_folder(given):
            return given, None
        with Client() as client:
            folder = os.path.join(self._folder, os.path.expanduser(given))
            return choose_repository(client, folder, None)

    async def _wanted_config(self, agent: str | None) -> Config:
        """What an agent sets is kept."""
        inherited = (await self._client.agent(agent)).config if agent else {}
        if not self._client.is_local:
            self._refusals["workspace"] = "the cluster is on another machine; see `--repo`"
        elif inherited.get("workspace", self._folder) != self._folder:
            self._refusals["workspace"] = f"the agent {agent} sets it"
        if self._refusals:
            return {}
        config: Config = {} if "workspace" in inherited else {"workspace": self._folder}
        servers = {
            server.name: {"command": _plain(server.command), "args": [*map(_plain, server.args)]}
            for server in self._servers
            if isinstance(server, schema.McpServerStdio) and not server.env
        }
        if self._servers and (await self._client.me()).role != "admin":
            self._refusals["mcp_servers"] = "only admins may choose what a worker runs"
        elif "mcp_servers" in inherited:
            self._refusals["mcp_servers"] = f"the agent {agent} has its own"
        elif servers:
            config["mcp_servers"] = servers
        return config


def _plain(text: str) -> str:
    """In a config, `${NAME}` would stand for a stored secret."""
    return text.replace("${", "$${")
