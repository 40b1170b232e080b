import asyncio

import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.live import Host
from minimal_agent_plugins.hooks.api import Events, HookEvent
from minimal_agent_plugins.hooks.composers import step
from minimal_agent_plugins.server.live.api import SessionDriver
from tests.plugins.hooks.triggers.hosting import Clock, agent, audited, notes, settings, started
from tests.support import read_lines, until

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
        assert (notes(live), live.alarms) == ([], {"composers": clock.now + 60})
        clock.now += 60
        await until(lambda: notes(live))
        await live.idle()
        assert (notes(live), live.alarms) == (["completed"], {})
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
    process, name = await started(program, model)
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
        await live.idle()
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
            await until(lambda: not live.alarms and not other.alarms)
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
        await until(lambda: not live.alarms)
    assert audited(live, "composer.fired") == []


async def test_a_deadline_is_pruned_when_its_composer_is_gone(scripted, clock):
    settings(DEADLINE)
    async with Host({"default": agent(scripted)}) as host:
        await turn(host, scripted)
    settings("")
    async with Host({"default": agent(scripted)}) as host:
        (live,) = host.sessions
        await until(lambda: not live.alarms)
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


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ('op = "count", count = 2, on = "turn_end"', "a b"),
        ('op = "window", on = "turn_end"', "a b"),
        ('op = "debounce", on = "turn_end"', "b"),
        ('op = "deadline", on = "turn_end", until = "session_end"', "a"),
        *[
            (
                f'op = "{op}", inputs = [{{ on = "turn_end", match.text = "a" }}, '
                f'{{ on = "turn_end", match.text = "b" }}]',
                "a b",
            )
            for op in ("all", "seq")
        ],
    ],
)
async def test_what_is_pending_goes_from_one_opening_to_the_next(
    scripted, clock, monkeypatch, rule, expected
):
    monkeypatch.setattr(SessionDriver, "relayed", True)
    settings(f"""
        composers.rules = [{{ name = "x", {rule} }}]
        hooks.rules = [{{ on = "composed:x", push = "{{{{ inputs|join(' ', 'text') }}}}", wake = false }}]
    """)
    id = (await agent(scripted).create_session()).session_id
    for reply in ("a", "b", None):
        async with Host({"default": agent(scripted)}, background=False) as host:
            live = await host.open(id)
            if reply:
                scripted.add(reply)
                await live.post("Go.")
            await live.idle()
            assert not live.awaited
        clock.now = min(live.alarms.values(), default=clock.now) if reply == "b" else clock.now
    assert (notes(live), live.alarms) == ([expected], {})


@pytest.mark.parametrize(("op", "batches", "kept"), [("window", 20, 200), ("debounce", 20, 20)])
async def test_the_journal_takes_an_event_once_and_only_if_it_is_kept(scripted, op, batches, kept):
    settings(f'composers.rules = [{{ name = "x", op = "{op}", on = "file_changed" }}]')
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        events = await live.session.provide(Events)
        for batch in range(batches):
            events.emit(*(HookEvent("file_changed", {"path": f"{batch}/{n}"}) for n in range(10)))
            await live.idle()
    records = read_lines(live.session.scope.directory / "journal.jsonl")
    assert sum(len(each["data"]["events"]) for each in records if each["type"] == "composers.pending") == kept


async def test_an_event_that_finds_the_backlog_full_is_audited(scripted, monkeypatch):
    monkeypatch.setattr(step, "MAX_UNFED", 2)
    settings('composers.rules = [{ name = "each", op = "any", on = "file_changed" }]')
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        (await live.session.provide(Events)).emit(*[HookEvent("file_changed", {"path": "a"})] * 3)
        await live.idle()
    assert len(audited(live, "composer.fired")) == 2
    assert [each["reason"] for each in audited(live, "composer.dropped")] == ["backlog"]
