"""An OTLP receiver on loopback, which keeps the spans that it is sent."""

import secrets
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

from tests.support.programs import require
from tests.support.waiting import eventually


@dataclass
class Span:
    name: str
    trace_id: str
    id: str
    parent_id: str
    state: str
    began_at: float
    ended_at: float
    failed: bool
    attributes: dict
    resource: dict


class Caller:
    """A program that is itself traced, about to make one request."""

    def __init__(self, flags="01"):
        self.trace_id, self.span_id = secrets.token_hex(16), secrets.token_hex(8)
        self.headers = {"traceparent": f"00-{self.trace_id}-{self.span_id}-{flags}"}


class Collector(ThreadingHTTPServer):
    def __init__(self):
        sdk = find_spec("opentelemetry.sdk")
        require(sdk and find_spec("opentelemetry.exporter"), "OpenTelemetry (the `otel` extra)")
        super().__init__(("127.0.0.1", 0), _Handler)
        self.spans, self.bodies, self.headers = [], [], []
        self.answering = threading.Event()
        self.answering.set()
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender that was killed has left no one to answer."""

    def trace(self, caller, *beginnings):
        """The caller's spans by the time they began, once one's name starts with each of these."""

        def arrived():
            spans = [span for span in self.spans if span.trace_id == caller.trace_id]
            return all(named(spans, beginning) for beginning in beginnings) and [spans]

        [spans] = eventually(arrived, what=f"the spans {beginnings}")
        return sorted(spans, key=lambda span: span.began_at)

    def has_seen(self, text):
        return any(text.encode() in body for body in self.bodies)


def named(spans, beginning):
    return [span for span in spans if span.name.startswith(beginning)]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        self.server.headers.append(self.headers)
        self.server.spans += list(_spans_in(body))
        self.server.answering.wait()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _spans_in(body):
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    for sender in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in sender.scope_spans for span in scope.spans):
            yield Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.trace_state,
                span.start_time_unix_nano / 1e9,
                span.end_time_unix_nano / 1e9,
                span.status.code == span.status.STATUS_CODE_ERROR,
                _attributes(span),
                _attributes(sender.resource),
            )


def _attributes(holder):
    return {pair.key: _plain(pair.value) for pair in holder.attributes}


def _plain(value):
    held = getattr(value, value.WhichOneof("value"))
    return list(map(_plain, held.values)) if value.HasField("array_value") else held
