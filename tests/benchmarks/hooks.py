"""Events through 50 rules: `python -m tests.benchmarks.hooks`.

Every rule is on the event's kind and has a glob, so each event is tried against all 50. One event in
1,000 matches, and its note is posted to the session's inbox on disk.
"""

import asyncio
import os
import tempfile
import time
from contextlib import chdir

from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel
from minimal_agent_plugins.hooks.api import Events, HookEvent

RULES = [
    {"on": "after_tool", "match": {"path": f"part{n}/**/*.py"}, "push": "It changed.", "wake": False}
    for n in range(50)
]


async def seconds(count):
    with ScriptedModel() as model:
        agent = Agent(model.llm(), plugins=["hooks"], config={"hooks": {"rules": RULES}})
        async with await agent.attach() as live:
            events = await live.session.provide(Events)
            began = time.process_time()
            for n in range(count):
                path = f"part{n // 1000 % 50}/a/{n}.{'txt' if n % 1000 else 'py'}"
                events.emit(HookEvent("after_tool", {"path": path}))
            await live.idle()
            spent = time.process_time() - began
            assert len(live.session.inbox.waiting) == count // 1000
            return spent


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["HOME"] = folder
        small, large = (asyncio.run(seconds(count)) for count in (10_000, 100_000))
    print(f"10,000 events: {small:.2f} s of CPU. 100,000: {large:.2f} s, {large / small:.1f} times as much.")
    assert large / small < 15, "The time is not linear in the events."


if __name__ == "__main__":
    main()
