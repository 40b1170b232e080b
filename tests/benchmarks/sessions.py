"""How opening and listing sessions scale: `python -m tests.benchmarks.sessions`."""

import asyncio
import gc
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

from minimal_agent import Agent, Role, SessionManager, tool
from minimal_agent.testing import ScriptedModel, call

MOST_RATIO = 12


@tool(read_only=True)
async def look(path: str) -> str:
    return f"{path}: " + "some text " * 20


def reply(request):
    return call("look", path="a.txt") if request.messages[-1].role is Role.USER else "It says little."


async def long_session(agent, messages):
    """One real turn, whose messages and journal records are then repeated."""
    async with await agent.attach() as live:
        await live.post("What is in the file?", id="first")
        await live.idle()
    log = live.session.scope.log
    said, (_, *records) = log.live.copy(), log.records
    with log.writing():
        for turn in range(1, messages // len(said)):
            start = len(log.lines)
            for record in records:
                for message in said[len(log.lines) - start : record.at]:
                    log.append(message)
                data = dict(record.data)
                data |= {key: data[key] + start for key in ("line", "sealed") if key in data}
                data |= {"id": f"{data['id']}-{turn}"} if "id" in data else {}
                log.record(record.type, data)
    assert len(log.live) == messages
    return live.session_id


async def opening(agent, session_id):
    gc.collect()
    began = time.process_time()
    async with await agent.load_session(session_id):
        return time.process_time() - began


def listing(session_id, count):
    manager, opened = SessionManager(base_dir="many"), Counter()
    source = SessionManager().base_dir / session_id
    for number in range(count):
        (folder := manager.base_dir / f"s{number}").mkdir(parents=True)
        for name in ("session.json", "messages.jsonl", "journal.jsonl"):
            shutil.copyfile(source / name, folder / name)
    manager.read_meta("s0")
    sys.addaudithook(lambda event, args: event == "open" and opened.update([Path(str(args[0])).name]))
    began = time.process_time()
    assert len(manager.list_sessions()) == count
    return time.process_time() - began, dict(opened)


async def main():
    agent = Agent(ScriptedModel(reply).llm(), [look])
    ids = [await long_session(agent, messages) for messages in (10_000, 100_000)]
    small, large = map(min, zip(*[[await opening(agent, id) for id in ids] for _ in range(3)], strict=True))
    print(f"open 10,000 messages: {small:.3f} s CPU; 100,000: {large:.3f} s; ratio {large / small:.1f}")
    seconds, opened = listing(await long_session(agent, 4), 10_000)
    print(f"list 10,000 sessions: {seconds:.3f} s CPU; files opened: {opened}")
    return large > MOST_RATIO * small or opened != {"session.json": 10_000}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        missed = asyncio.run(main())
    sys.exit(int(missed))
