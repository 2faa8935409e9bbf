"""A loopback TCP relay in front of a test's own server, which can lose what passes through."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class _Link(BaseRequestHandler):
    def handle(self):
        self.silent, self.losing_reply = self.server.cut, False
        self._marked, self._previous = False, b""
        with suppress(OSError), socket.create_connection(self.server.target) as self._upstream:
            for end in (self.request, self._upstream):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.server.links.append(self)
            threading.Thread(target=self._pass_replies, daemon=True).start()
            while data := self.request.recv(65536):
                self._inspect(data)
                if not (self.silent or self.server.cut):
                    self._upstream.sendall(data)
            if self.silent:  # the server is not told that the client has given up
                self.server.closed.wait()
            self._upstream.shutdown(socket.SHUT_RDWR)

    def _inspect(self, data):
        if self.server.strand_at and self.server.strand_at in self._previous:
            self.server.strand_at, self.silent = None, True
        self._previous = data
        markers = self.server.doomed_markers
        self._marked |= bool(markers) and markers[0] in data
        if self._marked and b"COMMIT" in data:
            self.losing_reply = True
            markers.pop(0)

    def _pass_replies(self):
        with suppress(OSError):
            while (data := self._upstream.recv(65536)) and not self.losing_reply:
                if not (self.silent or self.server.cut):
                    self.request.sendall(data)
            if not self.silent:
                self.request.shutdown(socket.SHUT_RDWR)


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Link)
        self.target = ("127.0.0.1", port)
        self.links = []
        self.closed = threading.Event()
        self.cut = False  # while true, nothing gets through, and new connections stay dead
        self.strand_at = None  # the next connection to send this goes dead after the reply
        # A transaction that sends the first of these commits, and is hung up on before the reply.
        self.doomed_markers = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()

    def in_place_of(self, url):
        return url.replace(f":{self.target[1]}/", f":{self.server_address[1]}/")

    def silence(self):
        """The open connections go dead without closing, as when a host loses power."""
        for link in self.links:
            link.silent = True
