"""`python -m tests.faults.campaign KILLS SEED FOLDER`, with a model server in the environment.

It has no threads, so that it can import everything once and fork each worker.
"""

import asyncio
import gc
import json
import os
import random
import select
import signal
import sys
import traceback
from collections import Counter
from pathlib import Path

import agent_code_mode.script
from minimal_agent import LLM

from .checks import check_after_kill, check_at_end
from .model import KINDS
from .trigger import Trigger
from .worker import notes, work

MOST_TICKS = {
    "opening": 10,
    "posting": 6,
    "streaming": 15,
    "tool": 8,
    "sub-agent": 90,
    "approval": 8,
    "script": 70,
    "rewind": 12,
    "anywhere": 60,
}
PLUGINS = ("subagents", "rewind", agent_code_mode)


def new_llm():
    return LLM("scripted", backend="localhost", base_url=os.environ["LLM_BACKEND_BASE_URL"])


def enter(folder):
    (folder / "workspace").mkdir(parents=True)
    (folder / "world.jsonl").touch()
    os.chdir(folder / "workspace")


def one_life(plan, phase, rng):
    """The phases that the worker died in, or None if it got to the end."""
    trigger = Trigger(phase, rng.randrange(MOST_TICKS.get(phase, 1)), rng.choice([0, rng.random()]))
    delay = rng.uniform(0, 0.15)
    ended, alive = os.pipe()
    if not (pid := os.fork()):
        try:
            trigger.watch_the_disk()
            asyncio.run(work(new_llm(), plan, trigger, PLUGINS))
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    os.close(alive)
    if phase == "timer" and not select.select([ended], [], [], delay)[0]:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.close(ended)
    assert status in (0, -signal.SIGKILL), f"the worker failed in {Path.cwd()}"
    return (trigger.phases or ["elsewhere"]) if status else None


def main(kills, seed, folder):
    rng, tally = random.Random(seed), Counter()
    enter(folder / "warm")
    # No script yet: Monty starts threads, which a fork would lack.
    plan = [(kind, True) for kind in (*KINDS, "rewind", "talk")]
    asyncio.run(work(new_llm(), plan, Trigger(), PLUGINS))
    check_at_end(plan)
    gc.freeze()
    while tally["kills"] < kills:
        tally["sessions"] += 1
        enter(folder / str(tally["sessions"]))
        kinds = [*rng.sample([*KINDS, "script"], len(KINDS) + 1), "talk"]
        kinds.insert(rng.randrange(2, len(kinds)), "rewind")
        plan = [(kind, rng.random() < 0.75) for kind in kinds]
        while phases := one_life(plan, aim(kinds, rng) if tally["kills"] < kills else None, rng):
            tally.update(["kills", *phases])
            check_after_kill()
        check_after_kill()
        check_at_end(plan)
        tally.update({kind: len(notes(kind)) for kind in ("effect", "late answer", "file rewound", "step")})
    print(json.dumps(tally))


def aim(kinds, rng):
    """A phase that is about to come, so that a session takes many kills before it ends."""
    done = len(notes("step"))
    near = kinds[max(0, done - 1) : done + 1]
    phases = {"talk": "streaming", "tools": "tool", "agents": "sub-agent"}
    return rng.choice(["opening", "posting", "anywhere", "timer", *(phases.get(k, k) for k in near * 3)])


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
