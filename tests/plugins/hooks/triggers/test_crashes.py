"""A crash leaves some first part of the journal. Each is tried."""

from pathlib import Path

from minimal_agent import Agent
from minimal_agent.live import Host
from minimal_agent_plugins.hooks.composers import step
from minimal_agent_plugins.hooks.triggers.reception import WEBHOOK
from tests.plugins.hooks.triggers.hosting import Clock, agent, audited, notes, settings, started
from tests.support import until

DELIVERY = {"id": "one", "fields": {"name": "ci", "id": "one", "body": {}}}
RULES = """
composers.rules = [{ name = "late", op = "deadline", on = "webhook_received", until = "turn_end" }]
hooks.rules = [
  { on = "webhook_received", push = "Heard.", wake = false },
  { on = "webhook_received", exec = ["sh", "-c", "echo >> ran"] },
  { on = "composed:late", push = "Late.", wake = false },
]
"""


async def test_wherever_the_journal_ends_each_push_happens_once_and_no_program_twice(scripted, monkeypatch):
    clock = Clock(monkeypatch, step)
    settings(RULES)

    async def carry_on(id, deliver):
        async with Host({"default": agent(scripted)}, background=False) as host:
            live = await host.open(id)
            if deliver:
                await live.signal(WEBHOOK, DELIVERY)
            await live.idle()
            clock.now += 300
            await until(lambda: not live.alarms)
            await live.idle()
        return live

    id = (await agent(scripted).create_session()).session_id
    folder = (await carry_on(id, deliver=True)).session.scope.directory
    lines = (folder / "journal.jsonl").read_bytes().splitlines(keepends=True)
    assert len(lines) > 10
    for count in range(len(lines) + 1):
        kept = b"".join(lines[:count])
        (folder / "journal.jsonl").write_bytes(kept)
        Path("ran").write_text("")
        # Until this record the sender has had no answer, and tries again.
        live = await carry_on(id, deliver=b"triggers.heard" not in kept)
        assert notes(live) == ["Heard.", "Late."], count
        assert Path("ran").read_text() == ("" if b'"started"' in kept else "\n"), count


async def test_after_a_kill_a_program_that_was_running_is_reported_and_the_next_one_runs(model):
    settings("""hooks.rules = [
      { on = "webhook_received", exec = ["sh", "-c", "echo >> ran; test -e quick || sleep 5"] }]""")
    program = """
import asyncio
from minimal_agent import Agent
from minimal_agent.live import Host
async def main():
    async with Host({"default": Agent.from_config(plugins=["triggers"])}) as host:
        live = await host.create()
        for id in "ab":
            await live.signal("triggers.webhook", {"id": id, "fields": {}})
        print(live.agent.llm.model, flush=True)
        await asyncio.sleep(60)
asyncio.run(main())
"""
    process, name = await started(program, model)
    await until(lambda: Path("ran").exists() and Path("ran").read_text())
    process.kill()
    await process.wait()
    Path("quick").touch()
    async with Host({"default": Agent.from_config(llm=model.llm(name), plugins=["triggers"])}) as host:
        (live,) = host.sessions
        await live.idle()
    assert Path("ran").read_text() == "\n\n"
    assert [each["error"][:15] for each in audited(live, "hook.failed")] == ["Outcome unknown"]
