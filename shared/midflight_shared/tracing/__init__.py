"""OpenTelemetry traces, which the standard `OTEL_*` variables turn on.

A request leaves its trace context in the row of the turn or job that it makes, so whichever node
does the work continues the trace, with or without a message. A row with none is not traced.
Spans are described once they are over, and only by names, ids and counts.
"""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    get_current_span,
    set_span_in_context,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

if TYPE_CHECKING:
    from midflight_shared.tracing.otlp import Exporter

log = logging.getLogger(__name__)

Trace = dict[str, str]  # the W3C headers, `traceparent` and `tracestate`

W3C = TraceContextTextMapPropagator()

exporter: "Exporter | None" = None  # None while tracing is off
_propagator_problem: str | None = None


@dataclass(frozen=True)
class Span:
    parent: Trace
    name: str
    began_at: float
    ended_at: float
    attributes: Mapping[str, Any]  # those that are None are left out
    error: str | None = None  # a code, since a message could quote the prompt
    kind: SpanKind = SpanKind.INTERNAL
    id: int | None = None  # from `span_id`, if others have named it as their parent


def load_propagators() -> None:
    """Call it before FastAPI is imported, which fails if `OTEL_PROPAGATORS` names a missing one."""
    global _propagator_problem
    try:
        import_module("opentelemetry.propagate")
    except ValueError as error:
        del os.environ["OTEL_PROPAGATORS"]
        _propagator_problem = str(error)  # logs are not set up yet


def start(role: str, instance: str) -> None:
    """A mistake in the variables leaves tracing off, since they may be meant for other programs."""
    global exporter
    named = {name: text.strip() for name, text in os.environ.items() if name.startswith("OTEL_")}
    os.environ.update(named)
    if not any(named.values()) or _option("SDK_DISABLED") == "true":
        return
    if _option("TRACES_EXPORTER") == "none":
        return
    try:
        _check_variables()
        from midflight_shared.tracing.otlp import Exporter

        exporter = Exporter(role, instance)
    except ImportError:
        log.warning("Tracing is off: it needs the `otel` extra (pip install '.[otel]')")
    except (ValueError, RuntimeError) as error:
        log.warning("Tracing is off: %s", error)
    else:
        log.info("Tracing is on")
        if _propagator_problem:
            log.warning("OTEL_PROPAGATORS is ignored: %s", _propagator_problem)


def _option(*names: str) -> str:
    """The first of these variables that is set."""
    return next(filter(None, (os.getenv(f"OTEL_{name}") for name in names)), "").lower()


def _check_variables() -> None:
    kind = _option("TRACES_EXPORTER")
    endpoint = _option("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    protocol = _option("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")
    if not (endpoint or kind):
        raise ValueError("set OTEL_EXPORTER_OTLP_ENDPOINT to turn it on")
    if kind not in ("", "otlp"):
        raise ValueError(f"OTEL_TRACES_EXPORTER must be otlp or none, not {kind}")
    if protocol not in ("", "http/protobuf"):
        raise ValueError(f"OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, not {protocol}")
    if endpoint and not (endpoint.startswith(("http:", "https:")) and urlsplit(endpoint).hostname):
        raise ValueError("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL, such as http://localhost:4318")


def record(*spans: Span) -> None:
    """Never waits for the collector. Safe on any thread."""
    if exporter:
        for span in spans:
            exporter.send(span)


def finish() -> None:
    """Send what is left, as the process ends."""
    if exporter:
        exporter.finish()


def current() -> Trace | None:
    """That of the request which is being answered, if it is traced."""
    if not (exporter and get_current_span().get_span_context().trace_flags.sampled):
        return None
    trace: Trace = {}
    W3C.inject(trace)
    return trace


def span_id(name: str) -> int:
    """The same on every node, so that a span can have children before anyone has recorded it."""
    return int.from_bytes(sha256(name.encode()).digest()[:8])


def under(trace: Trace, parent_id: int) -> Trace:
    """The same trace, below another of its spans."""
    above = get_current_span(W3C.extract(trace)).get_span_context()
    parent = SpanContext(above.trace_id, parent_id, True, above.trace_flags, above.trace_state)
    below: Trace = {}
    W3C.inject(below, set_span_in_context(NonRecordingSpan(parent)))
    return below
