"""An exception's credentials reach neither the model, a client, the record nor the log."""

import sys

import pytest
from a2a.utils.errors import InternalError
from mcp import Client
from mcp.server import Server
from pydantic import BaseModel, field_validator

from minimal_agent import Agent, App, BaseTool, tool
from minimal_agent.live import Host
from minimal_agent.testing import call
from minimal_agent.tools import ToolError, ValidationErr
from minimal_agent_plugins.mcp.mcp_server.server import AgentTools
from tests.plugins.frontends.a2a.test_a2a import connected, request

DSN = "postgresql://app:hunter@db"
CLEAN = "postgresql://app:[redacted]@db"
PLUGIN = """
from minimal_agent import hookimpl

class Broken:
    name = "broken"

    def {method}(self, *_):
        raise RuntimeError("postgresql://app:hunter@db")

@hookimpl
def {hook}():
    return [Broken]
"""


def connect(*_):
    try:
        raise OSError("postgresql://app:hunter@db")
    except OSError as error:
        raise RuntimeError(DSN) from error


def expected(*_):
    raise ToolError(f"cannot reach {DSN}")


class Input(BaseModel):
    table: str = ""

    @field_validator("table")
    @classmethod
    def exists(cls, table):
        raise ValueError(f"not in {DSN}")


def query(**methods):
    members = {"name": "query", "input_schema": Input, "invoke": lambda *_: "rows", **methods}
    return type("Query", (BaseTool,), members)()


def assert_kept_out(workspace, caplog):
    stored = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    assert stored and not any(b"hunter" in each for each in stored)
    assert "hunter" not in caplog.text


async def test_the_password_goes_and_the_traceback_is_logged(scripted, workspace, caplog):
    scripted.add(call("query"), "Done.")
    await Agent(scripted.llm(), [tool(name="query")(lambda: connect())]).ask("Go.")
    assert scripted.requests[1].messages[-1].text == f"tool error: RuntimeError: {CLEAN}"
    assert "The tool query failed" in caplog.text and "in connect" in caplog.text
    assert f"OSError: {CLEAN}" in caplog.text
    assert_kept_out(workspace, caplog)


FAILURES = {
    "an expected failure": ({"invoke": expected}, {}, False),
    "a field's validator": ({}, {"table": "parts"}, False),
    "a refusal that quotes it": ({"validate": lambda *_: ValidationErr(DSN)}, {}, False),
    "validate": ({"validate": connect}, {}, True),
    "needs_permission": ({"needs_permission": connect}, {}, True),
    "the callback": ({"needs_permission": lambda *_: True}, {}, True),
    "accesses": ({"needs_permission": lambda *_: True, "accesses": connect}, {}, True),
    "rendering": ({"render_result_for_assistant": connect}, {}, True),
}


@pytest.mark.parametrize("where", FAILURES)
async def test_wherever_a_call_fails(where, scripted, workspace, caplog):
    methods, arguments, logged = FAILURES[where]
    scripted.add(call("query", **arguments), "Done.")
    await Agent(scripted.llm(), [query(**methods)]).ask("Go.", permission_callback=connect)
    assert CLEAN in scripted.requests[1].messages[-1].text
    assert ("Traceback" in caplog.text) == logged
    assert_kept_out(workspace, caplog)


@pytest.mark.parametrize("method", ["hides", "check"])
async def test_a_guard(method, scripted, site, workspace, caplog):
    site.install("broken", PLUGIN.format(method=method, hook="register_tool_guards"))
    scripted.add(call("query"), "Done.")
    await Agent(scripted.llm(), [query()], plugins=["broken"]).ask("Go.")
    assert CLEAN in scripted.requests[1].messages[-1].text
    assert_kept_out(workspace, caplog)


@pytest.mark.parametrize(
    ("hook", "method"),
    [
        ("register_turn_steps", "before_call"),
        ("register_budget_gates", "reserve"),
        ("register_context_sources", "gather"),
    ],
)
async def test_the_events_that_clients_get(hook, method, scripted, site, workspace, caplog):
    site.install("broken", PLUGIN.format(method=method, hook=hook))
    scripted.add(*(["Done."] if method == "gather" else []))
    events = []
    async with await Agent(scripted.llm(), plugins=["broken"]).attach() as live:
        live.session.scope.bus.listen(events.append)
        await live.post("Go.")
        await live.wait()
    assert CLEAN in repr(events) and "hunter" not in repr(events)
    assert_kept_out(workspace, caplog)


async def test_an_mcp_servers_error(scripted, tmp_path, workspace, caplog):
    (tmp_path / "server.py").write_text(
        f"""
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")

@server.tool()
def query() -> str:
    raise ToolError({DSN!r})

server.run()
"""
    )
    config = {"mcp": {"servers": {"shop": {"command": [sys.executable, str(tmp_path / "server.py")]}}}}
    scripted.add(call("shop__query"), "Done.")
    async with Agent(scripted.llm(), plugins=["mcp"], config=config) as agent:
        await agent.ask("Go.", permission_callback=lambda *_: True)
    assert CLEAN in scripted.requests[1].messages[-1].text
    assert_kept_out(workspace, caplog)


UNSTARTABLE = """
from minimal_agent import hookimpl

class Pool:
    async def before_run(self): ...

    async def __aenter__(self):
        raise RuntimeError("postgresql://app:hunter@db")

    async def __aexit__(self, *_): ...

@hookimpl
def register_turn_steps():
    return [Pool]
"""


async def test_an_a2a_client_of_an_agent_that_cannot_start(scripted, site, caplog):
    site.install("pool", UNSTARTABLE)
    app = App(agents={"far": Agent(scripted.llm(), plugins=["pool"])}, token="secret")
    async with connected(app, streaming=False) as client:
        with pytest.raises(InternalError) as failure:
            await anext(client.send_message(request("Go.")))
    assert CLEAN in str(failure.value) and "hunter" not in caplog.text


async def test_an_mcp_client_of_an_agent_that_cannot_start(scripted, site, caplog):
    site.install("pool", UNSTARTABLE)
    async with Host({"default": Agent(scripted.llm(), plugins=["pool"])}, background=False) as host:
        tools = AgentTools(host)
        server = Server("shop", on_list_tools=tools.list_tools, on_call_tool=tools.call_tool)
        async with Client(server) as client:
            result = await client.call_tool("default", {"task": "Go."})
    assert result.is_error and CLEAN in result.content[0].text and "hunter" not in caplog.text
