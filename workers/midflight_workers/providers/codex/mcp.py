"""The session's MCP servers: their config for Codex, and whether they still run."""

from collections.abc import Iterable

from midflight_workers.execution.tree import MARK_VARIABLE
from midflight_workers.providers.base import Json, Launch
from midflight_workers.providers.process.environment import mcp_servers
from midflight_workers.providers.process.rpc import Rpc

_LOST = ("failed", "cancelled", "authenticationRequired")


def mcp_config(launch: Launch) -> Json:
    entries = {name: _entry(server) for name, server in mcp_servers(launch).items()}
    return {"mcp_servers": entries} if entries else {}


async def lost_servers(rpc: Rpc, thread: str | None, names: Iterable[str]) -> list[str]:
    lost = []
    for name in names:
        # Asked about all at once, Codex would start a second copy of each.
        asked = {"threadId": thread, "serverName": name, "detail": "toolsAndAuthOnly"}
        listing = await rpc.call("mcpServerStatus/list", asked)
        if any(server.get("runtimeStatus") in _LOST for server in listing["data"]):
            lost.append(name)
    return lost


def _entry(server: Json) -> Json:
    if server.get("url"):
        transport = {"url": server["url"], "http_headers": server.get("headers") or {}}
    else:
        transport = {
            "command": server["command"],
            "args": server.get("args") or [],
            "env": server.get("env") or {},
            "env_vars": [MARK_VARIABLE],  # so that it is found even after Codex has died
        }
    # Unless it is required, a server that fails or starts slowly is left out in silence.
    return {**transport, "enabled": True, "required": True}
