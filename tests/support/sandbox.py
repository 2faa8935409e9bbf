"""What the tests of sandboxes share."""

import functools
import json
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from midflight_shared.settings import Settings
from midflight_workers.execution.sandbox.trial import why_no_sandbox
from tests.support.programs import require


@functools.cache
def _problem():
    with tempfile.TemporaryDirectory() as folder:
        return why_no_sandbox(Settings(data_dir=folder))


def require_sandbox():
    require(not _problem(), f"a working bubblewrap ({_problem()})")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server.site
        site.requests.append((self.path, self.headers))
        self.send_response(405 if self.path == "/mcp" else 200)
        self.end_headers()
        self.wfile.write(site.files.get(self.path, b"served\n"))
        if self.path == "/endless":
            site.downloading.set()
            with suppress(OSError):
                self.rfile.read()
            site.hung_up.set()

    def do_POST(self):
        """An MCP server with the one tool `far`."""
        self.server.site.requests.append((self.path, self.headers))
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        results = {
            "initialize": {
                "protocolVersion": message.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "remote", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "far", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "far was called"}]},
        }
        self.send_response(200 if "id" in message else 202)
        self.send_header("content-type", "application/json")
        self.end_headers()
        if "id" in message:
            result = results.get(message["method"])
            reply = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def web_site():
    """A loopback HTTP server. `/endless` is a download that never finishes."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.site = SimpleNamespace(
            host=f"127.0.0.1:{server.server_port}",
            port=server.server_port,
            requests=[],
            files={},
            downloading=threading.Event(),
            hung_up=threading.Event(),
        )
        server.block_on_close = False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.site
        server.shutdown()
