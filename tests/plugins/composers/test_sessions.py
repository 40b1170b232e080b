import asyncio
import os
import sys

import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.live import Host
from minimal_agent_plugins.composers import step
from tests.plugins.triggers.hosting import Clock, agent, audited, notes, settings
from tests.support import until

DEADLINE = """
[[composers.rules]]
name = "late"
op = "deadline"
on = "turn_end"
until = "turn_start"
ttl = "1h"
[[hooks.rules]]
on = "composed:late"
push = "Nobody answered {{ inputs[0].text }}"
wake = false
"""


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch, step)


async def turn(host, scripted, live=None):
    live = live or await host.create()
    scripted.add("Ready?")
    await live.post("Hello.")
    await live.idle()
    return live


async def test_composers_chain_and_are_audited(scripted, clock):
    settings("""
composers.rules = [
  { name = "quiet", op = "debounce", on = "composed:two", ttl = "1m", correlate_by = "status" },
  { name = "two", op = "count", count = 2, on = "turn_end", correlate_by = "status" },
]
hooks.rules = [{ on = "composed:quiet", push = "{{ correlation_key }}", wake = false }]
""")
    async with Host({"default": agent(scripted)}) as host:
        live = await turn(host, scripted, await turn(host, scripted))
        assert (notes(live), live.awaited) == ([], {"composers"})
        clock.now += 60
        await until(lambda: notes(live))
        await live.idle()
        assert (notes(live), live.awaited) == (["completed"], set())
        assert [each["composer"] for each in audited(live, "composer.fired")] == ["two", "quiet"]


async def test_a_deadline_armed_before_a_kill_fires_after_the_restart(model, clock):
    settings(DEADLINE)
    model.add("Ready?")
    program = """
import asyncio
from minimal_agent import Agent
from minimal_agent.live import Host
async def main():
    async with Host({"default": Agent.from_config(plugins=["composers"])}) as host:
        live = await host.create()
        await live.post("Hello.")
        await live.idle()
        print(live.agent.llm.model, flush=True)
        await asyncio.sleep(60)
asyncio.run(main())
"""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, env=os.environ | model.env, stdout=asyncio.subprocess.PIPE
    )
    name = (await process.stdout.readline()).decode().strip()
    process.kill()
    await process.wait()

    def restarted():
        return Host({"default": Agent.from_config(llm=model.llm(name), plugins=["composers"])})

    async with restarted() as host:
        (live,) = host.sessions
        await asyncio.sleep(0.05)
        assert notes(live) == []
        clock.now += 3700
        await until(lambda: notes(live))
        assert notes(live) == ["Nobody answered Ready?"]
    async with restarted() as host:
        assert host.sessions == []


async def test_a_deadline_fires_once_among_all_who_have_its_session_open(scripted, clock):
    settings(DEADLINE)
    async with Host({"default": agent(scripted)}) as one:
        live = await turn(one, scripted)
        async with Host({"default": agent(scripted)}) as two:
            (other,) = two.sessions
            clock.now += 3600
            await until(lambda: not live.awaited and not other.awaited)
    assert len(audited(live, "composer.fired")) == 1


async def test_a_turn_disarms_a_deadline_that_another_host_armed(scripted, clock):
    settings(DEADLINE.replace('on = "turn_end"', 'on = { on = "turn_end", match = { text = "Ready?" } }'))
    async with Host({"default": agent(scripted)}) as one, Host({"default": agent(scripted)}) as two:
        live = await one.create()
        other = await two.open(live.session_id)
        await turn(one, scripted, live)
        scripted.add("Good.")
        await other.post("Yes.")
        await other.idle()
        clock.now += 3600
        await until(lambda: not live.awaited)
    assert audited(live, "composer.fired") == []


async def test_a_deadline_is_pruned_when_its_composer_is_gone(scripted, clock):
    settings(DEADLINE)
    async with Host({"default": agent(scripted)}) as host:
        await turn(host, scripted)
    settings("")
    async with Host({"default": agent(scripted)}) as host:
        (live,) = host.sessions
        await until(lambda: not live.awaited)
    assert [each["reason"] for each in audited(live, "composer.dropped")] == ["pruned"]


async def test_a_first_composer_applies_at_the_next_turn_and_a_changed_deadline_keeps_its_clock(
    scripted, clock
):
    async with Host({"default": agent(scripted)}) as host:
        live = await turn(host, scripted)
        settings(DEADLINE)
        await turn(host, scripted, live)
        settings(DEADLINE.replace("1h", "9h"))
        assert "composers" in await live.agent.runtime.current.reload()
        clock.now += 3600
        await until(lambda: notes(live))


async def test_a_chain_that_multiplies_stops_at_its_limit(scripted):
    rules = ['{ name = "0", op = "any", on = "turn_end" }', '{ name = "1", op = "any", on = "turn_end" }']
    rules += [
        f'{{ name = "{n}", op = "any", inputs = ["composed:{n - 1}", "composed:{n - 2}"] }}'
        for n in range(2, 60)
    ]
    settings(f"composers.rules = [{', '.join(rules)}]")
    async with Host({"default": agent(scripted)}) as host:
        live = await turn(host, scripted)
    assert len(audited(live, "composer.fired")) == step.MAX_CASCADE
    assert {each["reason"] for each in audited(live, "composer.dropped")} == {"cascade"}


async def test_a_cycle_stops_a_front_end_and_a_run_before_any_call(scripted):
    settings('composers.rules = [{ name = "x", op = "any", on = "composed:x" }]')
    with pytest.raises(ConfigError, match="cycle"):
        await Host({"default": agent(scripted)}).__aenter__()
    with pytest.raises(ConfigError, match="cycle"):
        await agent(scripted).ask("Hello.")
