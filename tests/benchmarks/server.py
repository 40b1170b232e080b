"""Many sessions in one server process: `python -m tests.benchmarks.server`."""

import asyncio
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil

AT_ONCE, IN_ALL, WORDS = 500, 5000, 100
MOST_RATIO = 1.1


def serve():
    from minimal_agent import Agent, App
    from minimal_agent.testing import ScriptedModel
    from minimal_agent_plugins.server.live.host import MAX_IDLE

    everyone = asyncio.Barrier(AT_ONCE)

    class Model(ScriptedModel):
        def connect(self, endpoint):
            connection = super().connect(endpoint)
            send = connection.send

            async def together(body, request):
                """No long reply gets past its first word until all of them are streaming."""
                wait = len(request.messages[-1].text.split()) == WORDS
                async for chunk in send(body, request):
                    yield chunk
                    await (everyone.wait() if wait else asyncio.sleep(0))
                    wait = False
                self.requests.clear()

            connection.send = together
            return connection

    app = App(agents=Agent(Model(lambda request: request.messages[-1].text).llm()), token="bench")

    @app.get("/memory")
    async def memory():
        while len(app.state.host.sessions) > MAX_IDLE:
            await asyncio.sleep(0.2)
        gc.collect()
        return psutil.Process().memory_info().rss / 2**20, len(gc.get_objects())

    app.serve(port=0)


def ask(port, method, path, body=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        headers = {"authorization": "Bearer bench", "content-type": "application/json"}
        connection.request(method, path, body and json.dumps(body), headers)
        return connection.getresponse().read().decode()


def whole(port, number, length):
    """Whether a new session streams back each of its own words, once and in order."""
    words = [f"{number}.{index} " for index in range(length)]
    session = json.loads(ask(port, "POST", "/api/sessions"))["session_id"]
    stream = ask(port, "POST", f"/api/sessions/{session}/chat", {"message": "".join(words)})
    *deltas, _, done = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: ")]
    return [each.get("text") for each in deltas] == words and done["status"] == "completed"


def crowd(port, count, at_once, length):
    began = time.monotonic()
    with ThreadPoolExecutor(at_once) as pool:
        good = sum(pool.map(lambda number: whole(port, number, length), range(count)))
    seconds = time.monotonic() - began
    size, objects = json.loads(ask(port, "GET", "/memory"))
    print(
        f"{good} of {count} whole, {at_once} at once, {seconds:.1f} s; then {size:.0f} MiB, {objects} objects"
    )
    return good == count, size, objects


def main(scratch):
    env = {**os.environ, "HOME": scratch}
    command = [sys.executable, "-P", Path(__file__).absolute(), "serve"]
    with subprocess.Popen(command, cwd=scratch, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = urlsplit(server.stderr.readline().split()[-1]).port
            streamed, *_ = crowd(port, AT_ONCE, AT_ONCE, WORDS)
            _, size, objects = crowd(port, 200, 8, 3)
            passed, later_size, later_objects = crowd(port, IN_ALL, 8, 3)
        finally:
            server.terminate()
            print(server.communicate()[1], end="", file=sys.stderr)
    ratios = later_size / size, later_objects / objects
    print("memory ratio {:.2f}, object ratio {:.2f}".format(*ratios))
    return not (streamed and passed) or max(ratios) > MOST_RATIO


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        with tempfile.TemporaryDirectory() as folder:
            sys.exit(int(main(folder)))
