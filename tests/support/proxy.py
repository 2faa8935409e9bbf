"""A loopback proxy in front of the API, through which a test loses, holds or rewrites replies."""

import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import DEADLINE


class Exchange(BaseHTTPRequestHandler):
    """One request. A rule that sends no reply drops the connection."""

    def handle_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.action = f"{self.command} {self.path.partition('?')[0].rpartition('/')[2]}"
        with self.server.lock:
            self.server.exchanges.append(self)
            rules = self.server.rules.get(self.action)
            rule = rules.pop(0) if rules else relay
        self.upstream = HTTPConnection("127.0.0.1", self.server.api_port, timeout=DEADLINE)
        with suppress(OSError):  # the client may have left
            rule(self)
        self.upstream.close()

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = handle_request

    def forward(self):
        self.upstream.request(self.command, self.path, self.body, dict(self.headers))
        return self.upstream.getresponse()

    def reply(self, status, chunks=()):
        self.send_response(status)
        self.end_headers()
        for chunk in chunks:
            self.wfile.write(chunk)

    def deliver(self, response):
        self.reply(response.status, iter(response.read1, b""))

    def log_message(self, *_):
        pass


def relay(exchange):
    exchange.deliver(exchange.forward())


def lose_reply(exchange):
    exchange.forward().read()


def bad_gateway(exchange):
    exchange.reply(502, [b"<html>Bad Gateway</html>"])


class Hold:
    """A rule that lets the API answer, and keeps the answer until `release`."""

    def __init__(self):
        self._answered = threading.Event()
        self._released = threading.Event()

    def __call__(self, exchange):
        response = exchange.forward()
        self._answered.set()
        self._released.wait(DEADLINE)
        exchange.deliver(response)

    def wait(self):
        assert self._answered.wait(DEADLINE)

    def release(self):
        self._released.set()


class Proxy(ThreadingHTTPServer):
    """An action is a method and the path's last segment, such as "POST turns"."""

    request_queue_size = 64

    def __init__(self, api_port):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.api_port = api_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.rules = {}
        self.exchanges = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def on(self, action, *rules):
        """Use each rule once, in order. Later requests are relayed."""
        self.rules[action] = list(rules)

    def seen(self, action, header=None):
        found = [exchange for exchange in self.exchanges if exchange.action == action]
        return [exchange.headers[header] for exchange in found] if header else found
