"""Triggers, rules, composers, pipelines and teams on a fleet."""

import asyncio
import json
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import pytest
from temporalio import client as api
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Client, ScheduleBackfill, ScheduleOverlapPolicy
from temporalio.service import RPCError

from minimal_agent import Agent
from minimal_agent.config import user_dir
from minimal_agent.testing import call
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins.hooks.triggers import background
from minimal_agent_plugins.hooks.triggers.api import Schedule, Scheduler
from minimal_agent_plugins.hooks.triggers.config import PLAN
from minimal_agent_plugins.server.live.api import Host, runner_of
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.postgres.database import Database
from minimal_agent_plugins.store.fleet.postgres.register import PostgresRegister
from minimal_agent_plugins.store.fleet.temporal.cron import covering, is_due
from tests.plugins.hooks.triggers.register_contract import RegisterContract
from tests.plugins.hooks.triggers.test_webhooks import KEY, signed
from tests.plugins.store.fleet.cluster import lines
from tests.support import until


class TestPostgres(RegisterContract):
    @pytest.fixture
    def registers(self, database_url):
        return [PostgresRegister(Database(FleetConfig(postgres=database_url))) for _ in range(8)]


def configure(cluster, text):
    cluster.configure()
    path = user_dir() / "config.toml"
    path.write_text(f"{text}\n{path.read_text()}")


def front(name=None, **options):
    agents = {name or "default": Agent.from_config(name, **options)}
    return Host(agents, runner=runner_of(agents))


def asked(model):
    return [request["messages"][-1]["content"] for request in model.requests]


async def eventually(read, expected):
    deadline = time.monotonic() + 30
    while (found := await read()) != expected and time.monotonic() < deadline:
        await asyncio.sleep(0.1)
    assert found == expected


@pytest.mark.parametrize(
    ("line", "zone"),
    [
        ("0 9 13 * fri", "UTC"),
        ("0 9 */2 * 7", "Asia/Kathmandu"),
        ("0 0 L,LW * *", "UTC"),
        ("0 0 * * 5L,mon#2", "UTC"),
        ("30 2 * 3,10 *", "Europe/Paris"),
        ("15 2 * 4,10 sun", "Australia/Lord_Howe"),
        ("30 0 * 4,9 *", "America/Santiago"),
        ("30 * 31,27 3,10 *", "Europe/Paris"),
        ("*/20 * 10,3 3,11 *", "America/New_York"),
        ("30 1,2,3 * 3,11 sun", "America/New_York"),
        ("30 * 6-8 4,9 *", "America/Santiago"),
        ("0 0,9,23 * 4,9 sat,sun", "America/Santiago"),
        ("* 0-3 27 10 *", "Europe/Paris"),
    ],
)
async def test_a_job_is_due_at_the_same_times_as_on_one_machine(temporal, line, zone):
    now = datetime.fromisoformat("2030-01-01T00:00:01Z").timestamp()
    schedule, end = Schedule.checked(line, zone, now, ""), now + 365 * 86400
    client = await Client.connect(temporal.start().address)
    handle = await client.create_schedule(
        f"{line} {zone}",
        api.Schedule(
            api.ScheduleActionStartWorkflow("none", id="none", task_queue="none"),
            covering(schedule, now),
            state=api.ScheduleState(paused=True),
        ),
    )
    request = ListScheduleMatchingTimesRequest(namespace="default", schedule_id=handle.id)
    request.end_time.FromSeconds(int(end))
    started = [int(now)]
    while True:  # an answer holds only so many
        request.start_time.FromSeconds(started[-1] + 1)
        if not (more := (await client.workflow_service.list_schedule_matching_times(request)).start_time):
            break
        started += [each.seconds for each in more]
    await handle.delete()
    expected = []
    while (now := schedule.after(now)) <= end:
        expected.append(now)
    assert expected and [each for each in started if is_due(schedule, each)] == expected


async def test_schedules_follow_the_settings_from_any_number_of_servers(
    cluster, temporal, monkeypatch, caplog
):
    monkeypatch.setattr(background, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(background, "RETRY_SECONDS", 0.2)

    def jobs(**hours):
        tables = [
            f'{{ name = "{name}", schedule = "0 {hour} * * *", timezone = "Asia/Tokyo" }}'
            for name, hour in hours.items()
        ]
        configure(cluster, f"triggers.cron = [{', '.join(tables)}]")

    ids = {}

    async def schedules():
        client, found = await Client.connect(temporal.address), {}
        async for each in await client.list_schedules():
            with suppress(RPCError):  # the list lags behind a deletion
                schedule = (await client.get_schedule_handle(each.id).describe()).schedule
                if schedule.action.task_queue == cluster.task_queue:
                    hour = schedule.spec.calendars[0].hour[0].start
                    ids[name := each.id.rpartition("/")[2]] = each.id
                    found[name] = hour, schedule.spec.time_zone_name
        return found

    jobs(a=1, b=2)
    temporal.stop()
    async with front(), front():
        await until(lambda: "scheduling of cron jobs failed" in caplog.text)
        await asyncio.to_thread(temporal.start)
        await eventually(schedules, {"a": (1, "Asia/Tokyo"), "b": (2, "Asia/Tokyo")})
        paused = (await Client.connect(temporal.address)).get_schedule_handle(ids["a"])
        await paused.pause()
        jobs(a=3, c=4)
        await eventually(schedules, {"a": (3, "Asia/Tokyo"), "c": (4, "Asia/Tokyo")})
        assert (await paused.describe()).schedule.state.paused
    jobs()
    async with front():
        await eventually(schedules, {})


async def test_a_job_fires_once_on_a_worker_with_no_server_up(cluster, temporal, model):
    # An occurrence that is seconds old stands in for waiting until the next minute.
    cluster.worker(None)
    if (left := -time.time() % 60) < 20:
        await asyncio.sleep(left)
    due = datetime.now(UTC).replace(second=0, microsecond=0)
    job = f'name = "digest", schedule = "{due.minute} * * * *", timezone = "UTC", message = "Sum up."'
    rule = 'on = "cron_fired", exec = ["sh", "-c", "cat >> fired"]'
    configure(cluster, f"triggers.cron = [{{ {job} }}]\nhooks.rules = [{{ {rule} }}]")
    client = await Client.connect(temporal.address)
    async with front() as host:
        scheduler = host.agents["default"].runtime.service(Scheduler)
        await until(lambda: scheduler._made)
        handle = client.get_schedule_handle(*scheduler._made)
        await scheduler.keep("default", list(host.agents["default"].runtime.current.get(PLAN).jobs.values()))
    model.add("Done.")
    span = due - timedelta(hours=2), due + timedelta(seconds=1), ScheduleOverlapPolicy.ALLOW_ALL
    for _ in range(2):
        await handle.backfill(ScheduleBackfill(*span))
        await until(lambda: model.requests and lines("fired"))
        await asyncio.sleep(1.5)
    await handle.delete()
    assert asked(model) == ["[cron message, not from the user]\nSum up."]
    assert [json.loads(each)["time"] for each in lines("fired")] == [due.isoformat()]


async def test_a_webhook_reaches_a_busy_session_once_and_a_deadline_follows(cluster, model):
    configure(
        cluster,
        f"""
        triggers.webhooks = [{{ name = "ci", secret = "{KEY.decode()}" }}]
        composers.rules = [
          {{ name = "two", op = "count", count = 3, on = "webhook_received" }},
          {{ name = "late", op = "deadline", on = "composed:two", until = "cron_fired", ttl = 4 }},
        ]
        hooks.rules = [
          {{ on = "webhook_received", push = "Got {{{{ body }}}}" }},
          {{ on = "composed:late", push = "Late." }},
          {{ on = "session_start", exec = ["sh", "-c", "echo start >> life"] }},
          {{ on = "session_end", exec = ["sh", "-c", "echo end >> life"] }},
        ]""",
    )
    release = threading.Event()
    model.add(lambda request: release.wait(60) and "One.", "Two.", "Three.", "Sorry.")
    cluster.worker(None)
    async with cluster.serve(None) as one, cluster.serve(None) as two, front() as host:

        async def deliver(id):
            replies = await asyncio.gather(
                *(each.post("/webhooks/ci", **signed(id.encode(), id)) for each in (one, two))
            )
            assert [each.status_code for each in replies] == [202, 202]

        await deliver("a")
        await until(lambda: model.requests)
        await deliver("b")
        release.set()
        await until(lambda: len(model.requests) == 2)
        await eventually(host.busy, set())
        await deliver("c")
        await until(lambda: len(model.requests) == 3)
        await eventually(host.busy, set())
        assert len(model.requests) == 3
        await until(lambda: len(model.requests) == 4)
        assert len(await host.list_sessions()) == 1
    pushes = [*(f"Got {fence(id, 'the event webhook_received')}" for id in "abc"), "Late."]
    assert [text.partition("\n")[2] for text in asked(model)] == pushes
    assert lines("life") == ["start"]


async def test_work_in_the_background_and_messages_between_sessions_arrive(cluster, model):
    Path(".minimal_agent/pipelines").mkdir(parents=True)
    Path(".minimal_agent/pipelines/p.yaml").write_text("steps: [{agent: Count.}]")
    team = 'team = {}\nagents.writer.prompt = "I am writer."'
    configure(cluster, team)
    async with front() as host:
        other = (await host.create()).session_id
    rule = f'on = "task_settled", push = "Settled: {{{{ result }}}}", session = "{other}"'
    configure(cluster, f"{team}\nhooks.rules = [{{ {rule} }}]")
    script = {
        "Delegate.": call("delegate", agent="writer", task="Write.", wait=False),
        "Send.": call("send_message", to="writer", text="Hello there."),
        "Launch.": call("pipeline_p", background=True),
        "Write.": "A poem.",
        "Count.": "Seven.",
    }

    def reply(request):
        text = request["messages"][-1]["content"]
        time.sleep(1 if text in ("Write.", "Count.") else 0)  # past the end of the turn that asked
        return script.get(text, "Noted.")

    model.add(*[reply] * 12)
    cluster.worker(None)
    async with front() as host:
        live = await host.create()
        for text, ends in [
            ("Delegate.", ["Write.]\nA poem.", "Settled: A poem."]),
            ("Send.", ["Hello there."]),
            ("Launch.", ["finished:\nSeven."]),
        ]:
            await live.post(text)
            await eventually(partial(heard, model, ends), [1] * len(ends))
            await live.idle()


async def test_a_change_that_two_front_ends_see_runs_a_program_once_and_its_echo_ends(cluster):
    (source := Path("src").resolve()).mkdir()
    rule = 'on = "file_changed", exec = ["sh", "-c", "echo x >> src/a"]'
    configure(
        cluster, f'triggers = {{ watch = ["{source}"], debounce = 0.05 }}\nhooks.rules = [{{ {rule} }}]'
    )
    workers = [cluster.worker(None), cluster.worker(None)]
    async with front() as one, front() as two:
        await two.open((await one.create()).session_id)
        Path("src/a").touch()
        await until(lambda: any("programs in a row" in each.log.read_text() for each in workers))
    assert lines("src/a") == ["x"] * 10


async def heard(model, ends):
    return [sum(text.endswith(end) for text in asked(model)) for end in ends]


async def test_a_fleet_works_without_the_triggers_plugin(cluster, model):
    configure(cluster, 'plugins = ["standard", "-triggers"]')
    model.add("Hello.")
    cluster.worker(None)
    async with front() as host:
        live = await host.create()
        await live.post("Hi.")
        assert (await live.idle()).text == "Hello."
