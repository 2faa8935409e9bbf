"""fakeredis as a server, for machines without Redis. Reads `[port, user, password]` as JSON."""

import json
import socket
import sys

from fakeredis import FakeRedis, TcpFakeServer
from fakeredis._clients._tcp_server import TCPFakeRequestHandler

from midflight.local import DEFAULT_HOST

SEND_TIMEOUT_SECONDS = 30


class _Handler(TCPFakeRequestHandler):
    disable_nagle_algorithm = True  # 4 ms a task, instead of 87

    def setup(self) -> None:
        super().setup()
        # fakeredis makes its socket non-blocking, and so drops a client whose reply does not fit
        # the socket's buffer. A copy with a timeout waits for room.
        with self.connection.dup() as patient:
            patient.settimeout(SEND_TIMEOUT_SECONDS)
            self.writer.writer = self.wfile = patient.makefile("wb")


class _Server(TcpFakeServer):
    request_queue_size = socket.SOMAXCONN


def main() -> None:
    port, user, password = json.load(sys.stdin)
    server = _Server((DEFAULT_HOST, port))
    server.RequestHandlerClass = _Handler
    # fakeredis does not enforce `requirepass`, but it does enforce access lists.
    admin = FakeRedis(server=server.fake_server)
    admin.execute_command("ACL SETUSER", user, "on", f">{password}", "~*", "&*", "+@all")
    admin.execute_command("ACL SETUSER", "default", "on", "-@all", "+hello")
    server.serve_forever()


if __name__ == "__main__":
    main()
