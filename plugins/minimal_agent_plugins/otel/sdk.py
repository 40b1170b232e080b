"""OTLP over HTTP or gRPC, from the SDK's own threads. The application's global providers are left alone."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from minimal_agent import ConfigError, MissingExtraError

_EXPORTERS = {
    "TRACES": ("trace_exporter", "OTLPSpanExporter"),
    "METRICS": ("metric_exporter", "OTLPMetricExporter"),
}
_PROTOCOLS = {"http/protobuf": ("http", "otel"), "grpc": ("grpc", "otel-grpc")}
"""Each one's package, and the extra that installs it."""


def _wanted(signal: str, endpoint: str | None) -> bool:
    """With no address of its own, an exporter would send to whatever listens on the default port."""
    ambient = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", f"{signal}_"))
    return bool(endpoint or ambient) and os.environ.get(f"OTEL_{signal}_EXPORTER", "").lower() != "none"


def _exporter(signal: str, base: str | None, headers: Mapping[str, str], protocol: str | None) -> Any:
    if not _wanted(signal, base):
        return None
    asked = (os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}PROTOCOL", "").strip() for kind in (f"{signal}_", ""))
    protocol = protocol or next(filter(None, asked), "http/protobuf").lower()
    if protocol not in _PROTOCOLS:
        raise ConfigError(f"The OTLP protocol {protocol!r} is not supported. Use {' or '.join(_PROTOCOLS)}.")
    (package, extra), (module, name) = _PROTOCOLS[protocol], _EXPORTERS[signal]
    try:
        kind = getattr(import_module(f"opentelemetry.exporter.otlp.proto.{package}.{module}"), name)
    except ImportError:
        raise MissingExtraError(f"OpenTelemetry over {protocol}", extra) from None
    address = base if protocol == "grpc" else base and f"{base}/v1/{signal.lower()}"
    # gRPC refuses capitals in a header's name.
    return kind(address, headers={name.lower(): value for name, value in headers.items()} or None)


class Sdk:
    def __init__(self, endpoint: str | None, headers: Mapping[str, str], protocol: str | None = None) -> None:
        base = endpoint and endpoint.rstrip("/").removesuffix("/v1/traces")
        spans, metrics = (_exporter(signal, base, headers, protocol) for signal in _EXPORTERS)
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "minimal-agent"}))
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        if spans:
            self._traces.add_span_processor(BatchSpanProcessor(spans))
        readers = [PeriodicExportingMetricReader(metrics)] if metrics else []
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
