import pytest

from minimal_agent import ConfigError
from minimal_agent_plugins.otel import sdk


def test_a_signal_with_no_address_or_turned_off_is_not_sent(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://collector.example/v1/traces")
    assert sdk._wanted("TRACES", None) and not sdk._wanted("METRICS", None)
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    assert not sdk._wanted("METRICS", "http://collector.example")


def test_the_users_service_name_is_kept(monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop")
    assert sdk.Sdk(None, {}).tracer.start_span("x").resource.attributes["service.name"] == "shop"


def test_a_protocol_that_cannot_be_spoken_is_named(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json")
    with pytest.raises(ConfigError, match="'http/json' is not supported"):
        sdk.Sdk("http://collector.example", {})
