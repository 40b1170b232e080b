"""Small helpers that many tests share."""

import asyncio
import gc
import json
import threading

from minimal_agent import Message, Role, tool
from minimal_agent.testing import Raw, sse


@tool(read_only=True)
async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def user(text):
    return Message(role=Role.USER, content=text)


async def drain(agent, context, text=None, **options):
    if text:
        context.add(user(text))
    return [item async for item in agent.run(context, **options)]


def results(request):
    """The tool results in a request that the server received."""
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def tool_results(holder):
    """Those among the messages of a scripted model's request, or of a run's result."""
    return [each.text for each in holder.messages if each.role is Role.TOOL]


def texts(messages):
    return [message.text for message in messages]


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def stalled(text, release=None):
    """A stream that sends some text and then goes silent."""

    def body():
        yield sse({"choices": [{"index": 0, "delta": {"content": text}}]})
        (release or threading.Event()).wait(30)

    return Raw(body(), headers={"content-type": "text/event-stream"}, cut=True)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def collected(reference):
    """Wait until nothing holds what a weak reference points to. Timers keep a run's context for a moment."""
    # Not under `asyncio.timeout`, since cancelled timers stay in the loop behind one that is due sooner.
    for _ in range(200):
        await asyncio.sleep(0.1)
        gc.collect()
        if reference() is None:
            return
    raise AssertionError(f"{reference()} is still held")


def read_only(*command, cwd="/"):
    """A command line that runs it with no place to write."""
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--remount-ro", "/dev"]
    return ["bwrap", *mounts, "--die-with-parent", "--chdir", str(cwd), *map(str, command)]
