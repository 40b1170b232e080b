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


class Sdk:
    def __init__(self, endpoint: str | None, headers: Mapping[str, str]) -> None:
        base = endpoint and endpoint.rstrip("/").removesuffix("/v1/traces")
        resource = Resource.create(
            {} if os.environ.get("OTEL_SERVICE_NAME") else {"service.name": "minimal-agent"}
        )
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._traces.add_span_processor(
            BatchSpanProcessor(OTLPSpanExporter(base and f"{base}/v1/traces", headers=dict(headers) or None))
        )
        exporter = OTLPMetricExporter(base and f"{base}/v1/metrics", headers=dict(headers) or None)
        self._metrics = MeterProvider(
            [PeriodicExportingMetricReader(exporter)], resource, shutdown_on_exit=False
        )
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
