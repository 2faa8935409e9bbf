"""fakeredis as a server, for machines without Redis. Reads `[port, password]` as JSON.

Every use of fakeredis's internals is here.
"""

import io
import json
import socket
import sys
from hmac import compare_digest

from fakeredis import TcpFakeServer
from fakeredis._clients._tcp_server import TCPFakeRequestHandler
from fakeredis._helpers import SimpleError
from fakeredis.model import AccessControlList, ClientInfo

from midflight.local import DEFAULT_HOST

SEND_TIMEOUT_SECONDS = 30
BLOCK_BYTES = 1024 * 1024


class _Blocks(io.BufferedReader):
    """fakeredis reads by lines, and takes quadratic time over a message that has many."""

    def readline(self, size: int | None = -1, /) -> bytes:
        return self.read(BLOCK_BYTES) or b""


class _Handler(TCPFakeRequestHandler):
    disable_nagle_algorithm = True  # 4 ms a task, instead of 87

    def setup(self) -> None:
        super().setup()
        self.rfile = _Blocks(self.rfile.detach())
        # fakeredis makes its socket non-blocking, and so drops a client whose reply does not fit
        # the socket's buffer. A copy with a timeout waits for room.
        with self.connection.dup() as patient:
            patient.settimeout(SEND_TIMEOUT_SECONDS)
            self.writer.writer = self.wfile = patient.makefile("wb")


class _Server(TcpFakeServer):
    request_queue_size = socket.SOMAXCONN


class _Gate(AccessControlList):
    """fakeredis knows `requirepass`, but serves clients that never give it."""

    def __init__(self, password: bytes) -> None:
        super().__init__()
        self._password = password

    def validate_command(self, username: bytes, client: ClientInfo, fields: list[bytes]) -> None:
        if fields[0].upper() in (b"AUTH", b"HELLO") and compare_digest(fields[-1], self._password):
            client["admitted"] = 1
        if "admitted" not in client:
            raise SimpleError("NOPERM Authentication required.")


def main() -> None:
    port, password = json.load(sys.stdin)
    server = _Server((DEFAULT_HOST, port))
    server.RequestHandlerClass = _Handler
    server.fake_server.config[b"requirepass"] = password.encode()
    server.fake_server.acl = _Gate(password.encode())
    server.serve_forever()


if __name__ == "__main__":
    main()
