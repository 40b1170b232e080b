"""The model that every contender talks to. Its name is its script, and it prints its port.

"tools-N" asks for a tool until the request has N results, and a further "-N" is its delay in milliseconds.
"burst-N" streams N chunks with no pause. "paced-N" sends one each millisecond, so each is read by itself.
Each event is an HTTP chunk of its own.
"""

import asyncio
import itertools
import json
import re
import socket

from aiohttp import web

SCRIPT = re.compile(rb'"model": ?"((tools|burst|paced)-(\d+)(?:-(\d+))?)"')
numbers = itertools.count()


def reply_to(body, steps):
    # Searched and not parsed, so that the model takes little of the machine.
    results = body.count(b'"tool_call_id"')
    if results == steps:
        return {"role": "assistant", "content": f"{results} results in {len(body)} bytes"}
    function = {"name": "tool_0", "arguments": json.dumps({"x": results, "y": 2})}
    call = {"id": f"call_{next(numbers)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


async def complete(request):
    body = await request.read()
    name, kind, count, delay = SCRIPT.search(body).groups()
    await asyncio.sleep(int(delay or 0) / 1000)
    sent, got = len(body) // 4, 10 if kind == b"tools" else int(count)
    head = {"id": f"reply-{next(numbers)}", "created": 1, "model": name.decode()}
    usage = {"usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got}}
    if kind == b"tools":
        message = reply_to(body, int(count))
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": "stop" if message["content"] else "tool_calls",
        }
        return web.json_response(head | usage | {"object": "chat.completion", "choices": [choice]})

    def event(delta=None, finish=None):
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        data = head | {"object": "chat.completion.chunk", "choices": choices} | ({} if choices else usage)
        return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()

    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    words = [event({"content": f"word{number} "}) for number in range(got)]
    events = [event({"role": "assistant", "content": ""}), *words, event({}, "stop"), event()]
    for data in events:
        await response.write(data)
        if kind == b"paced":
            await asyncio.sleep(0.001)
    await response.write_eof(b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
    print(listener.getsockname()[1], flush=True)
    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)
