"""OpenTelemetry spans and metrics, once an endpoint is set."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from .export import Telemetry

    return [Telemetry]


@hookimpl
def register_consumers() -> list[object]:
    from .spans import Tracing

    return [Tracing]
