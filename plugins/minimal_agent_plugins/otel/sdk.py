"""OTLP over HTTP, from the SDK's own threads. The application's global providers are left alone."""

import os
from collections.abc import Mapping

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def _wanted(signal: str, endpoint: str | None) -> bool:
    """With no address of its own, an exporter would send to whatever listens on the default port."""
    ambient = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", f"{signal}_"))
    return bool(endpoint or ambient) and os.environ.get(f"OTEL_{signal}_EXPORTER", "").lower() != "none"


class Sdk:
    def __init__(self, endpoint: str | None, headers: Mapping[str, str]) -> None:
        base = endpoint and endpoint.rstrip("/").removesuffix("/v1/traces")
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "minimal-agent"}))
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        if _wanted("TRACES", base):
            spans = OTLPSpanExporter(base and f"{base}/v1/traces", headers=dict(headers) or None)
            self._traces.add_span_processor(BatchSpanProcessor(spans))
        readers = []
        if _wanted("METRICS", base):
            metrics = OTLPMetricExporter(base and f"{base}/v1/metrics", headers=dict(headers) or None)
            readers.append(PeriodicExportingMetricReader(metrics))
        self._metrics = MeterProvider(readers, resource, shutdown_on_exit=False)
        self.tracer = self._traces.get_tracer("minimal_agent")
        meter = self._metrics.get_meter("minimal_agent")
        self.tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            explicit_bucket_boundaries_advisory=[4**n for n in range(14)],
        )
        self.duration = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            explicit_bucket_boundaries_advisory=[0.01 * 2**n for n in range(14)],
        )

    def flush(self) -> bool:
        return self._traces.force_flush() & self._metrics.force_flush()
