"""Against the MCP project's own servers and SDKs."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

import httpx2
import pytest
from click.testing import CliRunner

from minimal_agent import ConfigError
from minimal_agent.cli import run_slash
from minimal_agent.config import user_dir
from minimal_agent_plugins.hooks.api import Events
from minimal_agent_plugins.mcp.commands import mcp
from minimal_agent_plugins.mcp.config import Server
from minimal_agent_plugins.mcp.oauth import auth_for
from tests.plugins.mcp.support import HERE, agent_with, free_port, installed, offered, serving, use
from tests.support import until

EVERYTHING = "@modelcontextprotocol/server-everything"
# It has no option for its address, and would listen on every interface.
LOOPBACK = """
const {prototype} = require("net").Server, {listen} = prototype;
prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest) };
"""
OLD_SERVER = """
from mcp.server.fastmcp import FastMCP
server = FastMCP("old")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
@server.resource("note://{name}")
def note(name: str) -> str:
    return f"Note of {name}"
server.run()
"""


@pytest.fixture(scope="module")
def everything(pip_env):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    install = ["npm", "install", "--prefix", ".", "--ignore-scripts", f"{EVERYTHING}@2026.8.31"]
    return installed("everything-2026.8.31", pip_env, install) / "node_modules" / EVERYTHING / "dist/index.js"


def over_http(everything, port, transport="streamableHttp"):
    Path("loopback.cjs").write_text(LOOPBACK)
    command = ["node", "--require", "./loopback.cjs", everything, transport]
    return serving(command, port, env=os.environ | {"PORT": str(port)})


@pytest.fixture(params=["stdio", "http"])
def server(request, everything):
    if request.param == "stdio":
        yield {"command": ["node", str(everything)]}
    else:
        with over_http(everything, free_port()) as url:
            yield {"url": url}


async def test_the_reference_server(server, scripted):
    agent = agent_with(scripted, ev=server)
    async with await agent.create_session() as session:
        events = []
        (await session.provide(Events)).listen(events.append)

        async def ev(tool, /, **arguments):
            return await use(agent, session, scripted, f"ev__{tool}", **arguments)

        assert "is 5" in await ev("get-sum", a=2, b=3)
        assert "$.a: 'x' is not of type 'number'" in await ev("get-sum", a="x", b=3)
        await ev("get-tiny-image")
        assert "data:image/png" in scripted.requests[-1].messages[-1].model_dump_json()
        assert "demo://resource/dynamic/text/{resourceId}" in await ev("resources")
        uri = "demo://resource/dynamic/text/7"
        assert "Resource 7" in await ev("resources", action="read", uri=uri)
        await ev("resources", action="subscribe", uri=uri)
        await ev("toggle-subscriber-updates")
        await until(lambda: any(each.fields == {"server": "ev", "uri": uri} for each in events))
        assert "args-prompt city [state]" in await ev("prompts")
        assert "declined" in await ev("trigger-elicitation-request")

        asked = []

        async def person(question):
            asked.append(question.text)
            return "yes" if len(asked) == 1 else "skip" if "skip" in question.text else "Ada"

        with session.scope.questions.attach(person):
            assert "Ada" in await ev("trigger-elicitation-request")
        assert all("MCP server ev" in text for text in asked)

    async with await agent.attach() as live:
        commands = agent.runtime.plugins.collect("register_commands")
        with pytest.raises(ConfigError, match="takes: city"):
            await run_slash(commands, live, "/ev:args-prompt")
        scripted.add("Sunny.")
        await run_slash(commands, live, '/ev:args-prompt state=NY "New York"')
        await live.idle()
        assert "New York, NY" in scripted.requests[-1].messages[-1].text


async def test_an_http_server_that_restarts_is_reconnected(everything, scripted):
    port = free_port()
    agent = agent_with(scripted, ev={"url": f"http://127.0.0.1:{port}/mcp"})
    async with await agent.create_session() as session:
        for _ in range(2):
            with over_http(everything, port):
                assert "Echo: hi" in await use(agent, session, scripted, "ev__echo", message="hi")


async def test_an_sse_server_is_used_whether_named_so_or_not_and_after_a_restart(
    everything, scripted, caplog
):
    port = free_port()
    url = f"http://127.0.0.1:{port}/sse"
    agent = agent_with(
        scripted, named={"url": url, "transport": "sse"}, found={"url": url}, no={"url": f"{url}x"}
    )
    async with await agent.create_session() as session:
        for _ in range(2):
            with over_http(everything, port, "sse"):
                for name in ("named", "found"):
                    assert "Echo: hi" in await use(agent, session, scripted, f"{name}__echo", message="hi")
    assert "As an SSE server: it answered with HTTP 404" in caplog.text


async def test_a_server_on_the_first_sdk(pip_env, scripted):
    install = ["venv/bin/python", "-m", "pip", "install", "-q", "mcp>=1.10,<2"]
    name = f"mcp1-{sys.implementation.cache_tag}"
    python = installed(name, pip_env, [sys.executable, "-m", "venv", "venv"], install) / "venv/bin/python"
    agent = agent_with(scripted, old={"command": [str(python), "-c", OLD_SERVER]})
    async with await agent.create_session() as session:
        assert "\n5\n" in await use(agent, session, scripted, "old__add", a=2, b=3)
        assert "Note of x" in await use(
            agent, session, scripted, "old__resources", action="read", uri="note://x"
        )


async def test_the_newest_revision_notifies_and_asks(scripted):
    notes = {"command": [sys.executable, str(HERE / "sdk_server.py")], "subscribe": ["note://today"]}
    rule = {"on": "mcp_resource_updated", "match": {"uri": "note://*"}, "exec": ["touch", "updated"]}
    agent = agent_with(scripted, notes=notes, more={"hooks": {"rules": [rule]}})
    answers = iter(["old", "41"])

    async def person(question):
        return next(answers)

    async with await agent.create_session() as session:
        assert "2026-" in await use(agent, session, scripted, "notes__grow")
        await until(Path("updated").exists)
        with session.scope.questions.attach(person):
            assert "\n42\n" in await use(agent, session, scripted, "notes__older")
        assert "notes__today" in offered(scripted)


async def test_headers_and_oauth(scripted, cli, caplog, monkeypatch):
    port = free_port()
    browser = Path("browser.py").absolute()
    browser.write_text("import sys, httpx2; httpx2.get(sys.argv[1], follow_redirects=True)")
    with serving([sys.executable, HERE / "sdk_server.py", str(port)], port) as url:
        agent = agent_with(
            scripted, key={"url": url, "headers": {"Authorization": "Bearer given"}}, me={"url": url}
        )
        assert "note://today" in await use(agent, None, scripted, "key__resources")
        assert "minimal-agent mcp login me" in caplog.text
        assert cli("mcp", "add", "me", url).returncode == 0
        done = cli("mcp", "login", "me", env={"BROWSER": f"{sys.executable} {browser} %s"})
        assert "me is ready" in done.stdout, done.stderr
        assert "note://today" in await use(agent, None, scripted, "me__resources")

        # Another program's file names a client that is registered already, and no issuer.
        callback = free_port()
        registration = {
            "redirect_uris": [f"http://localhost:{callback}/callback"],
            "token_endpoint_auth_method": "none",
        }
        client_id = httpx2.post(url.replace("/mcp", "/register"), json=registration).json()["client_id"]
        own = {"url": f"{url}?own", "oauth": {"clientId": client_id, "callbackPort": callback}}
        secret = {"url": f"{url}?secret", "oauth": {"clientId": client_id, "clientSecret": "hush"}}
        (user_dir() / "mcp.json").write_text(json.dumps({"own": own, "secret": secret}))
        monkeypatch.setattr("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True))
        done = await asyncio.to_thread(CliRunner().invoke, mcp, ["login", "own"])
        assert "own is ready" in done.stdout, done.output
        tokens = await auth_for(Server(url=own["url"])).get_tokens()
        assert tokens.client.client_id == client_id
        done = await asyncio.to_thread(CliRunner().invoke, mcp, ["login", "secret"])
        assert done.exit_code == 1 and "give that as issuer" in done.stderr and "hush" not in done.output
