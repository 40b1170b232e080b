"""The openai SDK takes long to import, so it must not hold up start-up or the event loop."""

import subprocess
import sys

PROGRAM = """
import asyncio, sys, threading
from minimal_agent import LLM, Agent, Message, Role

on_main_thread = []

class Watcher:
    def find_spec(self, name, path, target=None):
        if name.partition(".")[0] == "openai":
            on_main_thread.append(threading.current_thread() is threading.main_thread())

async def main():
    llm = LLM("m", backend="localhost", base_url=sys.argv[1])
    await Agent(llm).ask("Hi.")
    assert not on_main_thread, "a run imported the SDK"
    reply = await llm.generate([Message(role=Role.USER, content="Hi.")])
    assert reply.raw.choices[0].message.content == "two"
    assert on_main_thread and not any(on_main_thread), "the SDK was imported on the event loop"

sys.meta_path.insert(0, Watcher())
asyncio.run(main())
"""


def test_the_sdk_is_imported_only_for_a_raw_reply_and_off_the_loop(model):
    model.add("one", "two")
    done = subprocess.run([sys.executable, "-c", PROGRAM, model.url], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
