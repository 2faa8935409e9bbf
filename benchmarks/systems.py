"""One session on each system, behind the same three verbs, with the same scripted agent."""

import asyncio
import itertools
import json
import shlex
import uuid
from pathlib import Path

from benchmarks.wire import CHUNK, Connection, Counter
from tests.support.cluster import clean_environment
from tests.support.servers import Server, free_port

_PEER_PACKAGES = Path(__file__).parent.parent / ".agents/node_modules/@sandbox-agent"


class AcpSession:
    """Speaks ACP itself, as a client of the agent or of sandbox-agent does."""

    def __init__(self):
        self.chunks = Counter(CHUNK)
        self._ids = itertools.count(1)

    async def begin(self):
        await self.call("initialize", protocolVersion=1, clientCapabilities={})
        self._session = (await self.call("session/new", cwd="/", mcpServers=[]))["sessionId"]
        return self

    async def call(self, method, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        return (await self.exchange(request))["result"]

    async def run(self, text):
        blocks = [{"type": "text", "text": text}]
        await self.call("session/prompt", sessionId=self._session, prompt=blocks)

    async def switch(self, model):
        method = "session/set_config_option"
        await self.call(method, sessionId=self._session, configId="llm", value=model)


class DirectSession(AcpSession):
    @classmethod
    async def open(cls, command):
        self = cls()
        pipe = asyncio.subprocess.PIPE
        self._child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        self._replies = asyncio.Queue()
        self._reading = asyncio.create_task(self._read())
        return await self.begin()

    async def exchange(self, request):
        self._child.stdin.write(json.dumps(request).encode() + b"\n")
        return await self._replies.get()

    async def close(self):
        self._child.stdin.close()
        await self._child.wait()
        await self._reading

    async def _read(self):
        while line := await self._child.stdout.readline():
            message = json.loads(line)
            if "id" in message:
                self._replies.put_nowait(message)
            else:
                self.chunks.feed(line)


class Peer(Server):
    """sandbox-agent, from `make bench`."""

    def __init__(self, program, folder, command):
        home, port = Path(folder) / "peer", free_port()
        launcher = home / ".local/share/sandbox-agent/bin/agent_processes/mock-acp"
        launcher.parent.mkdir(parents=True)
        launcher.write_text(f"#!/bin/sh\nexec {shlex.join(command)}\n")
        launcher.chmod(0o755)
        argv = [program, "server", "--no-token", "--no-telemetry", "-H", "127.0.0.1", "-p", port]
        env = {**clean_environment(home), "SANDBOX_AGENT_REQUIRE_PREINSTALL": "1"}
        super().__init__("peer", argv, folder, port, env=env)

    @staticmethod
    def program():
        return next(_PEER_PACKAGES.glob("cli-*/bin/sandbox-agent"), None)


class PeerSession(AcpSession):
    @classmethod
    async def open(cls, peer):
        self = cls()
        self._path = f"/v1/acp/{uuid.uuid4().hex}"
        self._calls, self._stream = [await Connection.open(peer.port) for _ in range(2)]
        await self.begin()
        await self._stream.follow(self._path, self.chunks)
        return self

    async def exchange(self, request):
        return await self._calls.call("POST", f"{self._path}?agent=mock", request)

    def stop_following(self):
        self._stream.close()

    async def close(self):
        """Its agent ends with the server: in 0.4.2 a DELETE here did not return."""
        self._stream.close()
        self._calls.close()


class MidflightSession:
    @classmethod
    async def open(cls, cluster, **request):
        self = cls()
        self.chunks, self._ends = Counter(CHUNK), Counter(b"event: turn.ended")
        self._calls, self._stream = [await connect(cluster) for _ in range(2)]
        body = request or {"provider": "scripted"}
        self.id = (await self._calls.call("POST", "/v1/sessions", body))["id"]
        self.path = f"/v1/sessions/{self.id}"
        await self._stream.follow(f"{self.path}/events", self.chunks, self._ends)
        return self

    async def run(self, text):
        ended = self._ends.count + 1
        await self._calls.call("POST", f"{self.path}/turns", {"prompt": text})
        await self._ends.reach(ended)

    async def configure(self, **patch):
        return await self._calls.call("PATCH", f"{self.path}/config", patch)

    async def switch(self, model):
        assert (await self.configure(model=model))["applied"] == ["model"]

    def stop_following(self):
        self._stream.close()

    async def close(self):
        self._stream.close()
        await self._calls.call("DELETE", self.path)
        self._calls.close()


async def connect(cluster):
    return await Connection.open(cluster.apis[0].port, cluster.token)
