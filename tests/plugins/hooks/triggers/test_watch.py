import asyncio
import shutil
from pathlib import Path

import pytest

from minimal_agent import Agent
from minimal_agent.live import Host
from minimal_agent_plugins.hooks import actions
from minimal_agent_plugins.hooks.triggers.bursts import Burst
from tests.plugins.hooks.triggers.hosting import agent, audited, notes, settings
from tests.support import until
from tests.test_docs import BLOCK, ROOT

RULE = '\nhooks.rules = [{ on = "file_changed", push = "{{ change }} {{ path }}", wake = false }]'


async def test_the_manuals_example_wakes_the_agent_only_when_the_tests_fail(scripted):
    files = {note: body for note, _, _, body in BLOCK.findall((ROOT / "docs/reacting.md").read_text())}
    Path("check.py").write_text(files["file: check.py"])
    Path("src").mkdir()
    Path("src/test_price.py").write_text(
        "import unittest, price\n"
        "class Price(unittest.TestCase):\n"
        "    def test_it(self): self.assertEqual(price.TOTAL, 5)\n"
    )
    settings(files["file: minimal_agent.toml"])
    async with Host({"default": Agent.from_config(llm=scripted.llm())}) as host:
        live = await host.create()
        for total in (3, 4, 5):
            Path("src/price.py").write_text(f"TOTAL = {total}\n")
        await until(lambda: audited(live, "hook.ran"))
        await live.idle()
        assert (len(audited(live, "hook.ran")), scripted.requests) == (1, [])

        scripted.add("I will fix it.")
        Path("src/price.py").write_text("TOTAL = 6\n")
        await until(lambda: scripted.requests)
        await live.idle()
    assert any("6 != 5" in message.text for message in scripted.requests[0].messages)


def test_a_burst_ends_when_it_is_quiet_or_has_gone_on_too_long():
    burst = Burst(0.2)
    assert not burst.is_over(99)
    for tenth in range(100):
        burst.add(Path("a"), False, tenth / 10)
        assert not burst.is_over(tenth / 10 + 0.09)
    assert burst.is_over(10)
    (burst := Burst(0.2)).add(Path("a"), False, 0)
    assert burst.is_over(0.2)


async def test_each_path_gives_one_event_and_records_give_none(scripted):
    for name in ("old", "gone"):
        Path(name).write_text("x")
    settings('triggers = { watch = ["."], debounce = 0.4 }' + RULE)
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        for number in range(20):
            Path("old").write_text(str(number))
        Path("gone").unlink()
        for name in ("deep/er/new", ".git/index", "old.swp", "scratch"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).touch()
        Path("scratch").unlink()
        await until(lambda: len(notes(live)) >= 3)
        Path("zzz").touch()  # after the records of those notes were written
        await until(lambda: "added zzz" in notes(live))
        assert notes(live) == ["added deep/er/new", "deleted gone", "modified old", "added zzz"]


async def test_a_watch_outlasts_a_replaced_file_and_a_replaced_folder(scripted):
    Path("src").mkdir()
    Path("todo").touch()
    settings('triggers = { watch = ["src", "todo"], debounce = 0.05 }' + RULE)
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        for count in (1, 2):
            Path("next").touch()
            Path("next").replace("todo")
            await until(lambda: notes(live) == ["modified todo"] * count)  # noqa: B023
        shutil.rmtree("src")
        await asyncio.sleep(0.2)
        Path("src").mkdir()
        Path("src/a").touch()
        await until(lambda: "added src/a" in notes(live))
        Path("src/b").touch()
        await until(lambda: "added src/b" in notes(live))


async def test_ten_thousand_files_each_give_an_event_and_the_session_goes_on(scripted):
    Path("src").mkdir()
    settings(
        'triggers = { watch = ["src"], debounce = 1 }\n'
        'composers.rules = [{ name = "thousand", op = "count", count = 1000, on = "file_changed" }]'
    )
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        Path("built").mkdir()
        await asyncio.to_thread(lambda: [Path(f"built/{number}").touch() for number in range(10_000)])
        Path("built").rename("src/built")
        await until(lambda: len(audited(live, "composer.fired")) == 10)
        scripted.add("Still here.")
        await live.post("Hello?")
        assert (await live.idle()).text == "Still here."


@pytest.mark.parametrize("on", ["file_changed", "composed:saved"])
async def test_a_program_that_rewrites_a_watched_file_stops_until_the_next_save(scripted, monkeypatch, on):
    monkeypatch.setattr(actions, "MAX_ECHOES", 2)
    Path("src").mkdir()
    settings(f"""
        triggers = {{ watch = ["src"], debounce = 0.05 }}
        composers.rules = [{{ name = "saved", op = "debounce", ttl = "50ms", on = "file_changed" }}]
        hooks.rules = [{{ on = "{on}", exec = ["sh", "-c", "echo x >> src/a"] }}]
    """)
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        for saves in (1, 2):
            Path("src/a").write_text("")
            await until(lambda saves=saves: len(audited(live, "hook.failed")) == saves)
            assert Path("src/a").read_text() == "x\nx\n"


async def test_a_change_that_two_hosts_see_reaches_a_session_once(scripted):
    Path("src").mkdir()
    settings('triggers = { watch = ["src"], debounce = 0.05 }' + RULE)
    async with Host({"default": agent(scripted)}) as one, Host({"default": agent(scripted)}) as two:
        live = await one.create()
        await two.open(live.session_id)
        file, expected = Path("src/a"), []
        for change, do in [("added", file.touch), ("deleted", file.unlink)] * 2:
            do()
            expected.append(f"{change} src/a")
            await until(lambda: len(audited(live, "hook.ran")) >= len(expected))
            await asyncio.sleep(0.3)
        await live.refresh()
        assert notes(live) == expected


async def test_a_save_that_replaces_a_file_in_a_folder_has_modified_it(scripted):
    Path("src/deep").mkdir(parents=True)
    Path("src/deep/old").touch()
    settings('triggers = { watch = ["src"], debounce = 0.05 }' + RULE)
    async with Host({"default": agent(scripted)}) as host:
        live = await host.create()
        for count, name in enumerate(["deep/old", "new", "new"], 1):
            Path("next").touch()
            Path("next").replace(f"src/{name}")
            await until(lambda count=count: len(notes(live)) == count)
        assert notes(live) == ["modified src/deep/old", "added src/new", "modified src/new"]
