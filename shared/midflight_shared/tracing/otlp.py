"""Every use of OpenTelemetry's SDK. It is imported only when tracing is turned on."""

import logging
import threading
from contextvars import ContextVar
from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import StatusCode

from midflight_shared.tracing import W3C, Span

_LONGEST_TEXT = 200
_LAST_EXPORT_SECONDS = 0.5

_chosen_id: ContextVar[int | None] = ContextVar("span_id", default=None)


class _Ids(RandomIdGenerator):
    def generate_span_id(self) -> int:
        return _chosen_id.get() or super().generate_span_id()


class _HideQueries(sdk.SpanProcessor):
    """A search for a session quotes its prompt."""

    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        if "url.query" in (span.attributes or ()):
            span.set_attribute("url.query", "REDACTED")


class Exporter:
    """Its provider is not the global one, whose spans any library could fill with anything."""

    def __init__(self, role: str, instance: str) -> None:
        logging.getLogger("opentelemetry.util.re").addFilter(_hide_header)
        ours = {
            "service.name": f"midflight-{role}",
            "service.instance.id": instance,
            "service.version": version("midflight"),
        }
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        self.provider = sdk.TracerProvider(
            resource=resource, id_generator=_Ids(), shutdown_on_exit=False
        )
        self.provider.add_span_processor(_HideQueries())
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self.provider.get_tracer("midflight")

    def send(self, span: Span) -> None:
        described = {**span.attributes, "error.type": span.error}
        attributes = {name: _tidy(value) for name, value in described.items() if value is not None}
        token = _chosen_id.set(span.id)
        made = self._tracer.start_span(
            _tidy(span.name),
            W3C.extract(span.parent),
            span.kind,
            attributes,
            start_time=int(span.began_at * 1e9),
        )
        _chosen_id.reset(token)
        if span.error:
            made.set_status(StatusCode.ERROR)
        made.end(int(max(span.began_at, span.ended_at) * 1e9))

    def finish(self) -> None:
        """The SDK would wait half a minute for a collector that does not answer."""
        last = threading.Thread(target=self.provider.force_flush, daemon=True)
        last.start()
        last.join(_LAST_EXPORT_SECONDS)


def _tidy(value: Any) -> Any:
    """An agent chooses some names, and one that UTF-8 cannot hold would lose its whole batch."""
    if isinstance(value, str):
        return "".join(filter(str.isprintable, value[:_LONGEST_TEXT]))
    return value


def _hide_header(record: logging.LogRecord) -> bool:
    """The SDK's own words quote the header, which is usually a credential."""
    record.msg, record.args = "A header in OTEL_EXPORTER_OTLP_HEADERS is not NAME=VALUE", ()
    return True
