"""A webhook's receiver on loopback, which checks each request with `standardwebhooks`."""

import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.api import ok
from tests.support.waiting import eventually


class Receiver(ThreadingHTTPServer):
    """`reply(event)` gives a status, headers and a body, and may block."""

    request_queue_size = 128

    def __init__(self, api, events, selector=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api = api
        self.name = f"hook-{uuid.uuid4().hex[:8]}"
        self.path = f"/v1/webhooks/{self.name}"
        self.url = f"http://127.0.0.1:{self.server_port}/in"
        self.definition = {"url": self.url, "events": events, "selector": selector}
        self.requests = []  # the path and headers of each
        self.accepted = []  # the `webhook-id` and event of each that was answered with a 2xx
        self.answer_with(204)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        self.secret = ok(self.api.put(self.path, json=self.definition))["secret"]
        return self

    def __exit__(self, *_):
        try:
            self.api.delete(self.path)
        finally:
            self.shutdown()
            self.server_close()

    def answer_with(self, status, headers=None, body=b""):
        self.reply = lambda _: (status, headers or {}, body)

    @property
    def events(self):
        """In the order of their arrival, without repeats."""
        return list(dict(self.accepted.copy()).values())

    def wait_for(self, count):
        eventually(lambda: len(self.events) >= count, what=f"{count} events")
        return self.events

    def deliveries(self, **params):
        """Oldest first."""
        return self.api.items(f"{self.path}/deliveries", **params)[::-1]

    def wait_attempts(self, count=1):
        """The oldest delivery, once it has had that many."""
        eventually(lambda: any(d["attempt_count"] >= count for d in self.deliveries()[:1]))
        return self.deliveries()[0]

    def wait_idle(self):
        eventually(lambda: ok(self.api.get(self.path))["pending"] == 0, what="no pending delivery")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the sender gave up, or was killed
            super().handle()

    def do_POST(self):
        receiver = self.server
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        receiver.requests.append((self.path, self.headers))
        try:
            event = Webhook(receiver.secret).verify(content, dict(self.headers))
            status, headers, body = receiver.reply(event)
        except WebhookVerificationError:
            status, headers, body = 401, {}, b"bad signature"
        if status < 300:
            receiver.accepted.append((self.headers["webhook-id"], event))
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass
