"""A stdio MCP server with one tool. Usage: `mcp_server.py TOOL LOG`.

It appends JSON lines to LOG: `{pid, env}` when it starts, and `{pid, call}` for each call.
"""

import json
import os
import sys
from pathlib import Path


def entry(tool: str, log: Path, **env) -> dict:
    """A value for the `mcp_servers` key that runs this server."""
    return {"command": sys.executable, "args": ["-I", __file__, tool, str(log)], "env": env}


def starts(log: Path) -> list[dict]:
    return [record for record in _records(log) if "env" in record]


def calls(log: Path) -> list[dict]:
    return [record["call"] for record in _records(log) if "call" in record]


def _records(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def serve(tool, log):
    def record(**fields):
        with open(log, "a") as file:
            file.write(json.dumps({"pid": os.getpid(), **fields}) + "\n")

    record(env=dict(os.environ))
    for line in sys.stdin:
        message = json.loads(line)
        if "id" not in message:
            continue
        params = message.get("params", {})
        match message.get("method"):
            case "initialize":
                result = {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": tool, "version": "1"},
                }
                reply = {"result": result}
            case "tools/list":
                schema = {"type": "object", "properties": {"text": {"type": "string"}}}
                listed = {"name": tool, "description": f"The {tool} tool", "inputSchema": schema}
                reply = {"result": {"tools": [listed]}}
            case "tools/call":
                record(call=params)
                reply = {"result": {"content": [{"type": "text", "text": f"{tool} was called"}]}}
            case "ping":
                reply = {"result": {}}
            case _:
                reply = {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
