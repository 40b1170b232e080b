"""An MCP server with as many tools as its argument says. It uses no SDK, since its CPU is counted."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
about = [each.__doc__.splitlines()[0] for each in vars(__builtins__).values() if each.__doc__]
tools = [
    {"name": f"tool{number}", "description": about[number % len(about)], "inputSchema": SCHEMA}
    for number in range(int(sys.argv[1]))
]

for line in sys.stdin:
    match json.loads(line):
        case {"id": id, "method": "initialize", "params": {"protocolVersion": version}}:
            server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}}
            answer = {"result": {"protocolVersion": version, **server}}
        case {"id": id, "method": "tools/list"}:
            answer = {"result": {"tools": tools}}
        case {"id": id, "method": "tools/call", "params": {"arguments": {"number": number}}}:
            answer = {"result": {"content": [{"type": "text", "text": f"Got {number}"}]}}
        case {"id": id}:
            answer = {"error": {"code": -32601, "message": "No such method"}}
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": id, **answer}), flush=True)
