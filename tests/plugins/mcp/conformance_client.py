"""Our side of the official conformance suite: `conformance_client.py NODE SUITE REVISION`.

It starts the suite, which listens on every interface: run it only in a network namespace of its own.
The suite starts a command for each scenario. That command only hands the scenario to this process, which
plays them one by one as a user would: a real agent, and `mcp login` whenever the agent is told to run it.
"""

import asyncio
import json
import socket
import subprocess
import sys
import traceback
import webbrowser
from pathlib import Path

import httpx2
import yaml
from click.testing import CliRunner

from minimal_agent.config import user_dir
from minimal_agent.testing import ScriptedModel
from minimal_agent_plugins.mcp.commands import mcp
from minimal_agent_plugins.mcp.servers import Servers
from tests.plugins.mcp.support import agent_with, use

HAND_OVER = """
import json, os, socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as client:
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    context = os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")
    client.sendall(json.dumps([scenario, sys.argv[2], json.loads(context)]).encode() + b"\\n")
    client.recv(1)
"""
EXAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}
LOGINS = 3


class Browser:
    """Its user agrees to everything."""

    def open(self, url, *_):
        httpx2.get(url, follow_redirects=True)
        return True


async def person(question):
    return "yes" if "yes" in question.choices and "for yes" not in question.text else "skip"


def settings(scenario, url, context):
    if scenario == "auth/basic-cimd":
        document = "https://conformance-test.local/client-metadata.json"
        oauth = {"client_metadata_url": document, "redirect_uri": "http://127.0.0.1:0/callback"}
    else:
        oauth = {key: context[key] for key in ("issuer", "client_id", "client_secret") if key in context}
    return {"url": url, "oauth": oauth}


def calls_for(tools):
    for tool in tools:
        name, schema = tool.name.removeprefix("s__"), tool.as_llm_tool().parameters
        if name == "resources":
            yield name, {}
            yield name, {"action": "read", "uri": "file:///example.txt"}
        elif name == "prompts":
            yield from ((name, {"name": prompt.name}) for prompt in tool.prompts)
        else:
            fields = schema["properties"]
            yield name, {key: EXAMPLES.get(fields[key].get("type")) for key in schema.get("required", ())}


async def run_agent(server, context):
    """The server's state, and then what the model got from each call."""
    with ScriptedModel([]) as model:
        agent = agent_with(model, s=server)
        async with await agent.create_session() as session:
            servers = await session.provide(Servers)
            await servers.refresh()
            connection = servers.connections["s"]
            seen = [connection.state]
            given = [(each["name"], each["arguments"]) for each in context.get("toolCalls", ())]
            with session.scope.questions.attach(person):
                for name, arguments in given or list(calls_for(connection.tools)):
                    seen.append(await use(agent, session, model, f"s__{name}", **arguments))
            return seen


def play(scenario, url, context):
    server = settings(scenario, url, context)
    (user_dir() / "mcp.json").write_text(json.dumps({"s": server}))
    for _ in range(LOGINS):
        seen = asyncio.run(run_agent(server, context))
        if not any("mcp login s" in text for text in seen):
            break
        login = CliRunner().invoke(mcp, ["login", "s"], catch_exceptions=False)
        if login.exit_code:
            return [f"Login failed: {login.output}"]
    return seen


def main(node, suite, revision):
    required = yaml.safe_load(Path(suite, "requirements", f"{revision}.yaml").read_text())["client"]
    user_dir().mkdir(parents=True, exist_ok=True)
    webbrowser.register("agreeing", None, Browser(), preferred=True)
    Path("hand_over.py").write_text(HAND_OVER)
    seen = dict.fromkeys(required)
    with socket.create_server(("127.0.0.1", 0), backlog=100) as listener:
        listener.settimeout(0.1)
        command = f'"{sys.executable}" -I -S hand_over.py {listener.getsockname()[1]}'
        options = ["--requirements", revision, "--command", command, "--timeout", "600000", "-o", "results"]
        with subprocess.Popen([node, f"{suite}/dist/index.js", "client", *options]) as running:
            while running.poll() is None:
                try:
                    client, _ = listener.accept()
                except TimeoutError:
                    continue
                with client, client.makefile() as lines:
                    scenario, url, context = json.loads(lines.readline())
                    if scenario in required:
                        try:
                            seen[scenario] = play(scenario, url, context)
                        except Exception:
                            traceback.print_exc()
    Path("seen.json").write_text(json.dumps(seen, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
