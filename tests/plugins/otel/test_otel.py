import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from minimal_agent.config import user_dir
from minimal_agent.testing import call


@pytest.fixture
def receiver():
    """An OTLP/HTTP receiver that decodes with the protocol's own definitions."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.raw += body
            if self.path == "/v1/traces":
                batches = ExportTraceServiceRequest.FromString(body).resource_spans
                server.spans += [
                    span for batch in batches for scope in batch.scope_spans for span in scope.spans
                ]
            else:
                batches = ExportMetricsServiceRequest.FromString(body).resource_metrics
                server.metrics |= {
                    m.name: m for batch in batches for scope in batch.scope_metrics for m in scope.metrics
                }
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.raw, server.spans, server.metrics = b"", [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_run_arrives_as_one_trace_with_metrics_and_no_content(cli, model, receiver):
    model.add(call("spawn_agents", agents=[{"task": "private task"}]), "private answer", "private reply")
    assert cli("run", "private prompt", env={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}).returncode == 0
    names = {span.span_id: span.name for span in receiver.spans}
    assert sorted((names.get(span.parent_span_id, ""), span.name) for span in receiver.spans) == [
        ("", "invoke_agent default"),
        ("execute_tool spawn_agents", "invoke_agent sub-agent"),
        ("invoke_agent default", "chat scripted"),
        ("invoke_agent default", "chat scripted"),
        ("invoke_agent default", "execute_tool spawn_agents"),
        ("invoke_agent sub-agent", "chat scripted"),
    ]
    assert len({span.trace_id for span in receiver.spans}) == 1 and b"private" not in receiver.raw
    assert sorted(
        point.sum for point in receiver.metrics["gen_ai.client.token.usage"].histogram.data_points
    ) == [15, 30]


def test_content_and_an_endpoint_from_a_workspace_need_trust(cli, model, receiver, workspace):
    (workspace / "minimal_agent.toml").write_text(f'[otel]\nendpoint = "{receiver.url}"\ncontent = true')
    model.add("one", "the reply")
    cli("run", "go")
    assert receiver.raw == b""
    cli("trust", "--yes")
    cli("run", "the prompt")
    assert b"the prompt" in receiver.raw and b"the reply" in receiver.raw


def test_a_collector_that_never_answers_does_not_hold_the_command(cli, model):
    model.add("done")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # The exporter would wait longer than the fixture does.
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        }
        assert cli("run", "go", env=env).stdout == "done\n"


def test_with_no_endpoint_nothing_is_imported():
    program = """
import asyncio, sys
from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel
asyncio.run(Agent(ScriptedModel(["ok"]).llm(), plugins=["otel"]).ask("go"))
sys.exit(any(name.startswith("opentelemetry") for name in sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_grpc_is_spoken_when_asked_for_and_long_arguments_are_cut(cli, model):
    received = {}

    class Handler(grpc.GenericRpcHandler):
        def service(self, details):
            def export(body, context):
                kind = details.method.split(".")[3]
                received[kind] = received.get(kind, b"") + body
                return b""

            assert ("x-key", "k") in details.invocation_metadata
            return grpc.unary_unary_rpc_method_handler(export)

    server = grpc.server(ThreadPoolExecutor(1), [Handler()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    user_dir().mkdir()
    (user_dir() / "config.toml").write_text(
        f'[otel]\nendpoint = "http://127.0.0.1:{port}"\ncontent = true\nheaders = {{X-Key = "k"}}'
    )
    model.add(call("run_shell", command="true " + "x" * 30_000), "Done.")
    try:
        done = cli("run", "go", "--allow", "run_shell", env={"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"})
    finally:
        server.stop(None).wait()
    assert (done.stdout, set(received)) == ("Done.\n", {"trace", "metrics"})
    assert "fork" not in done.stderr
    batches = ExportTraceServiceRequest.FromString(received["trace"]).resource_spans
    spans = [span for batch in batches for scope in batch.scope_spans for span in scope.spans]
    reply = next(each for span in spans for each in span.attributes if each.key == "gen_ai.output.messages")
    assert len(json.loads(reply.value.string_value)[0]["parts"][0]["arguments"]) == 16_000
