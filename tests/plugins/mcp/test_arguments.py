"""A server gets a weak model's arguments as they were meant."""

import json
import sys
from pathlib import Path

import pytest

from tests.plugins.mcp.support import agent_with, use

SERVER = """
import json, sys
kinds = {"ids": "array", "limit": "integer", "page": "integer", "name": "string"}
schema = {"type": "object", "properties": {k: {"type": v} for k, v in kinds.items()}, "required": ["name"]}
about = {"name": "shop", "version": "1"}
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        with open("received", "w") as file:
            json.dump(request["params"]["arguments"], file)
    result = {
        "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": [{"name": "find", "inputSchema": schema}]},
        "tools/call": {"content": []},
    }.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


async def test_strings_are_decoded_and_a_null_for_what_is_optional_is_dropped(scripted):
    Path("server.py").write_text(SERVER)
    async with agent_with(scripted, shop={"command": [sys.executable, "-S", "server.py"]}) as agent:
        await use(agent, None, scripted, "shop__find", ids="[1]", limit="5", page=None, name="5")
        assert json.loads(Path("received").read_text()) == {"ids": [1], "limit": 5, "name": "5"}
        assert "validation failed" in await use(agent, None, scripted, "shop__find", name=None)


@pytest.mark.parametrize(
    ("pattern", "name", "is_sent"),
    [("^(a+)+$", "a" * 60 + "!", False), ("^(a|aa)+$", "a" * 90 + "!", True), ("^a+$", "aa", True)],
)
async def test_a_pattern_that_backtracks_does_not_freeze_the_agent(scripted, pattern, name, is_sent):
    """Where the pattern takes too long to say, the server is the judge."""
    with_pattern = f"schema['properties']['name']['pattern'] = {pattern!r}\nabout ="
    Path("server.py").write_text(SERVER.replace("about =", with_pattern))
    async with agent_with(scripted, shop={"command": [sys.executable, "-S", "server.py"]}) as agent:
        await use(agent, None, scripted, "shop__find", name=name)
    assert Path("received").exists() == is_sent
