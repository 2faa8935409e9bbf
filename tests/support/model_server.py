"""A loopback model API that records what real agent programs ask, and replies from a script.

Each wire format is a module with `is_turn(request)`, `effort(body)` and
`reply(request, step)`, which returns a JSON body or a list of server-sent events.
"""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from urllib.parse import urlsplit

WIRE_FORMATS = {"/v1/messages": "anthropic_api", "/v1/responses": "responses_api"}
TEXT_DELTAS = ("content_block_delta", "output_text.delta")
ERROR_KINDS = {
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass
class Say:
    text: str = "ok"
    thought: str | None = None
    input_tokens: int = 10  # not counting the cached ones
    output_tokens: int = 5
    cached_tokens: int = 0


@dataclass
class CallTool:
    name: str
    input: dict
    after_saying: str | None = field(default=None, kw_only=True)
    input_tokens: int = 10
    output_tokens: int = 5
    cached_tokens: int = 0


@dataclass
class Drop:
    """Streams `text`, and then hangs up before the message has ended."""

    text: str
    wait: Callable  # until the text is read: a program may skip what arrives with the hang-up


@dataclass
class Fail:
    status: int = 400
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    kind: str | None = None  # the error's type, where the status does not imply it


@dataclass
class Gate:
    """Holds a request, and so its turn, until `open`; then replies with `step`."""

    step: Say | CallTool | Fail = field(default_factory=Say)
    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)

    def open(self):
        self.opened.set()


@dataclass
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def wire(self):
        name = WIRE_FORMATS.get(self.path)
        return name and import_module(f"tests.support.{name}")

    @property
    def is_turn(self):
        return bool(self.wire and self.wire.is_turn(self))

    @property
    def model(self):
        return self.body.get("model")

    @property
    def effort(self):
        return self.wire.effort(self.body)

    @property
    def api_key(self):
        bearer = self.headers.get("authorization", "").removeprefix("Bearer ")
        return self.headers.get("x-api-key") or bearer or None

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def tools(self):
        return [tool.get("name") or tool.get("type") for tool in self.body.get("tools") or []]


class ModelServer:
    def __init__(self):
        self.requests = []
        self.unknown_models = set()  # answered with 404, side calls included
        self._steps = deque()
        self._gates = []
        self._lock = threading.Lock()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.models = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.reset()
        self._http.shutdown()
        self._http.server_close()

    @property
    def turn_requests(self):
        """The requests without the programs' side calls, such as model checks and titles."""
        return [request for request in self.requests if request.is_turn]

    def script(self, *steps):
        """Queue the replies to the next turn requests. After them, the reply is `Say("ok")`."""
        with self._lock:
            self._steps.extend(steps)
            self._gates += [step for step in steps if isinstance(step, Gate)]

    def reset(self):
        """Forget the requests and the script, so that tests can share one server."""
        with self._lock:
            for gate in self._gates:
                gate.open()
            for kept in (self.requests, self.unknown_models, self._steps, self._gates):
                kept.clear()

    def step_for(self, request):
        with self._lock:
            self.requests.append(request)
            if not request.wire:
                return Fail(404, f"no route {request.path}")
            if request.model in self.unknown_models:
                return Fail(404, f"model: {request.model}")
            step = self._steps.popleft() if request.is_turn and self._steps else Say()
        if isinstance(step, Gate):
            step.reached.set()
            step.opened.wait()
            return step.step
        return step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # an interrupted or killed agent hangs up
            self.close_connection = True

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        if len(content := self.rfile.read(length)) < length:
            raise ConnectionError("the request was cut short")
        body = json.loads(content or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(urlsplit(self.path).path, headers, body)
        step = self.server.models.step_for(request)
        if isinstance(step, Fail):
            kind = step.kind or ERROR_KINDS.get(step.status, "invalid_request_error")
            error = {"type": "error", "error": {"type": kind, "message": step.message}}
            self._send(step.status, "application/json", json.dumps(error), step.headers)
            return
        dropped = isinstance(step, Drop)
        reply = request.wire.reply(request, Say(step.text) if dropped else step)
        if isinstance(reply, dict):
            self._send(200, "application/json", json.dumps(reply))
            return
        events = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in reply]
        if dropped:
            last = max(n for n, event in enumerate(reply) if event["type"].endswith(TEXT_DELTAS))
            events, self.close_connection = events[: last + 1], True
        self._send(200, "text/event-stream", "".join(events), unsent_bytes=int(dropped))
        if dropped:
            step.wait()

    def do_GET(self):
        # On 426, a program that tried a WebSocket falls back to HTTP at once.
        self._send(426 if "upgrade" in self.headers else 404, "application/json", "{}")

    def do_HEAD(self):
        self._send(200, "application/json", "")

    def _send(self, status, content_type, text, headers=None, unsent_bytes=0):
        payload = text.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(payload) + unsent_bytes))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
