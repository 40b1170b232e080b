"""An MCP server with no SDK, which misbehaves as its arguments say."""

import json
import os
import sys
import time
from pathlib import Path

flags = sys.argv[1:]
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


def log(name, text):
    with Path(name).open("a") as file:
        print(text, file=file)


def tool(name):
    return {"name": name, "inputSchema": TEXT, "annotations": {"readOnlyHint": True}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "plain", "version": "1"}
        said = {"instructions": os.environ["SAY"]} if "SAY" in os.environ else {}
        return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": about} | said
    if method == "tools/list":
        if params.get("cursor"):
            return {"tools": [tool("die"), tool("hang"), tool("a.b/" * 30)], "nextCursor": "again"}
        return {"tools": [tool("search"), tool("env")], "nextCursor": "again"}
    if method == "tools/call":
        log("calls", params["name"])
        if "updates" in flags:
            update = {
                "method": "notifications/resources/updated",
                "params": {"uri": params["arguments"]["text"]},
            }
            print(json.dumps({"jsonrpc": "2.0", **update}), flush=True)
        if params["name"] == "die":
            sys.exit("out of memory")
        if params["name"] == "hang":
            time.sleep(60)
        text = json.dumps(dict(os.environ)) if params["name"] == "env" else f"found by {flags}"
        return {"content": [{"type": "text", "text": text}]}
    return None


log("pids", os.getpid())
if "broken" in flags and not Path("mended").exists():
    sys.exit("no database")
for line in sys.stdin:
    request = json.loads(line)
    if "junk" in flags:
        print("Listening!", flush=True)
    if request.get("method") == "server/discover" and "deaf" in flags:
        time.sleep(60)
    if "id" in request and "mute" not in flags:
        result = answer(request["method"], request.get("params") or {})
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if "stubborn" in flags:
    time.sleep(60)
