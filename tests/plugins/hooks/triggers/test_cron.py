import asyncio
import re
import subprocess
import sys
from datetime import datetime

import pytest

from minimal_agent import ConfigError
from minimal_agent.live import Host
from minimal_agent_plugins.hooks.triggers import background, cron
from minimal_agent_plugins.hooks.triggers.schedule import Schedule
from tests.plugins.hooks.triggers.hosting import Clock, agent, notes, settings
from tests.support import until

JOB = """
[[triggers.cron]]
name = "digest"
schedule = "0 9 * * *"
timezone = "europe/paris"
"""
POSTING = JOB + 'message = "Sum up."\n'


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(background, "POLL_SECONDS", 0.01)
    return Clock(monkeypatch, cron, at("2030-01-01T08:59+01:00"))


async def move(clock, seconds):
    await asyncio.sleep(0.1)
    clock.now += seconds


@pytest.mark.parametrize(
    ("line", "now", "expected"),
    [
        ("30 2 * * *", "2030-03-31T00:00+01:00", "2030-03-31T03:00+02:00"),
        ("30 2 * * *", "2030-10-27T00:00+02:00", "2030-10-27T02:30+02:00"),
        ("30 2 * * *", "2030-10-27T02:30+02:00", "2030-10-28T02:30+01:00"),
        ("30 2 * * *", "2030-10-27T02:10+01:00", "2030-10-28T02:30+01:00"),
        ("30 * * * *", "2030-10-27T02:30+02:00", "2030-10-27T02:30+01:00"),
    ],
)
def test_daylight_saving_neither_loses_nor_doubles_a_job(line, now, expected):
    assert Schedule.checked(line, "Europe/Paris", at(now), "").after(at(now)) == at(expected)


async def test_a_job_fires_once_among_hosts_in_a_session_of_its_own(scripted, clock):
    settings(POSTING + "[agents.other]")
    scripted.add("Monday's.", "Tuesday's.")
    agents = {"default": agent(scripted), "other": agent(scripted, "other")}
    async with Host(agents) as one, Host({"default": agent(scripted)}) as two:
        for count, seconds in enumerate((60, 86400), 1):
            await move(clock, seconds)
            await until(lambda: len(scripted.requests) == count)  # noqa: B023
            await one.idle(), await two.idle()
        await move(clock, 0)
        assert [name for name, _ in await one.list_sessions()] == ["default"]
    sent = [message.text for message in scripted.requests[-1].messages]
    assert sent.count("[cron message, not from the user]\nSum up.") == 2


async def test_what_was_missed_is_not_caught_up_and_a_deleted_session_is_replaced(scripted, clock):
    settings(JOB + '[[hooks.rules]]\non = "cron_fired"\npush = "{{ name }} {{ time }}"\nwake = false')
    async with Host({"default": agent(scripted)}) as host:
        await move(clock, 3 * 86400 + 3660)
        await move(clock, 0)
        assert host.sessions == []
        for day, seconds in ((5, 86400 - 3600), (6, 86400)):
            await move(clock, seconds)
            await until(lambda: host.sessions and notes(host.sessions[0]))
            assert notes(host.sessions[0]) == [f"digest 2030-01-0{day}T09:00:00+01:00"]
            await host.delete(host.sessions[0].session_id)


async def test_edits_apply_with_no_turn_and_a_bad_one_changes_nothing(scripted, clock, caplog):
    scripted.add("Done.")
    async with Host({"default": (default := agent(scripted))}) as host:
        settings(POSTING)
        await until(lambda: default.runtime.current.changes)
        settings(POSTING.replace("0 9", "0 99"))
        await until(lambda: "triggers.cron.0.schedule" in caplog.text)
        await move(clock, 60)
        await until(lambda: scripted.requests)
        await host.idle()
        settings("")
        await until(lambda: not default.runtime.current.config.origin("triggers"))
        await move(clock, 86400)
        await move(clock, 0)
    assert len(scripted.requests) == 1


async def test_an_untrusted_file_starts_nothing(scripted, clock, caplog):
    settings(POSTING, trusted=False)
    async with Host({"default": agent(scripted)}) as host:
        await move(clock, 60)
        await move(clock, 0)
        assert host.sessions == []
    assert "triggers.cron is not applied" in caplog.text


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (JOB.replace("0 9", "0 0 9"), "cron.0.schedule.*5 fields"),
        (JOB.replace("0 9", "61 9"), "cron.0.schedule.*Bad minute"),
        (JOB.replace("* * *", "30 2 *"), "cron.0.schedule"),
        (JOB.replace("paris", "pariss"), "cron.0.timezone.*Europe/Paris"),
        (JOB + JOB, "cron.1.name.*twice"),
        ('triggers.watch = ["src/*.py"]', "watch.0.*glob"),
        ('triggers.webhooks = [{ name = "a", secret = "short" }]', "webhooks.0.secret"),
    ],
)
async def test_a_mistake_is_reported_with_its_file_and_key_before_anything_runs(scripted, text, error):
    settings(text)
    with pytest.raises(ConfigError, match=rf"minimal_agent\.toml: triggers\.{error}"):
        await Host({"default": agent(scripted)}).__aenter__()
    with pytest.raises(ConfigError, match=error):
        await agent(scripted).ask("Hello.")


def test_nothing_heavy_is_imported_until_it_is_configured():
    program = """
import asyncio, sys
from minimal_agent import Agent
from minimal_agent.live import Host
from minimal_agent.testing import ScriptedModel
async def main():
    agent = Agent.from_config(llm=ScriptedModel(["Hi."]).llm(), plugins=["composers", "triggers"])
    async with Host({"default": agent}):
        print((await agent.ask("Hello.")).text, {"watchfiles", "cronsim", "tzlocal"} & set(sys.modules))
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "Hi. set()\n"


def test_doctor_says_when_a_job_is_due_and_what_is_wrong_with_a_composer(cli):
    settings('composers.rules = [{ name = "x", op = "any", on = "composed:x" }]' + JOB)
    report = cli("doctor").stdout
    assert re.search(r"digest is next due at \S+ 09:00 CES?T", report)
    assert re.search(r"error +composers: .*cycle", report)
