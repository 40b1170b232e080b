"""Sessions whose turns run on workers."""

import asyncio
import signal
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from temporalio.client import Client

from minimal_agent import ConfigError, MinimalAgentError, SessionBusyError
from minimal_agent.audit import verify_session
from minimal_agent.bus import Delta, MessageAdded
from minimal_agent.errors import UnavailableError
from minimal_agent.live import Snapshot
from minimal_agent.testing import ModelServer, Raw, Reply, call
from minimal_agent_plugins.store.fleet.relay.exchange import Exchange
from minimal_agent_plugins.store.fleet.relay.values import Mail, Requirements
from minimal_agent_plugins.store.fleet.temporal.values import SessionRef
from tests.plugins.store.fleet.cluster import SHOP, lines, said
from tests.support import results, stalled, texts, until


async def answer_of(live):
    async with asyncio.timeout(60):
        return (await live.idle()).text


def transcript(live):
    return texts(live.snapshot().messages)


async def workflow(cluster, temporal):
    client = await Client.connect(temporal.address)
    async with asyncio.timeout(20):
        while not (found := [w async for w in client.list_workflows(f"TaskQueue='{cluster.task_queue}'")]):
            await asyncio.sleep(0.1)
    return client.get_workflow_handle(found[0].id)


async def without_worker(handle):
    async with asyncio.timeout(20):
        while (await handle.describe()).raw_description.pending_activities:
            await asyncio.sleep(0.1)


async def test_a_turn_runs_on_a_worker_and_streams_to_every_front_end(cluster, model, temporal):
    worker = cluster.worker()
    odd = "Look \x00 \ud83d for tulips."
    model.add(call("look"), "They are \x00 in stock.", "Again.")
    async with cluster.front() as one, cluster.front() as other:
        live = await one.create()
        watched = await other.open(live.session_id)
        cursor = watched.cursor
        await live.post(odd)
        assert await answer_of(live) == "They are \x00 in stock."
        events = []
        async for _, event in watched.subscribe(cursor):
            events.append(event)
            if event.type == "idle":
                break
        said_so_far = [odd, "", f"seen by {worker.pid}", "They are \x00 in stock."]
        assert [e.message.text for e in events if isinstance(e, MessageAdded)] == said_so_far
        assert "".join(e.chunk.text for e in events if isinstance(e, Delta)) == said_so_far[-1]
        assert [e.op for e in events if e.type == "queue"] == ["post", "take"]
        await watched.post("Once more.")
        assert await answer_of(watched) == "Again."
        report = verify_session(live.session)
        assert (report.problems, report.verified) == ([], 3)
    history = (await (await workflow(cluster, temporal)).fetch_history()).events
    stored = b"".join(event.SerializeToString() for event in history)
    assert live.session_id.encode() in stored and b"tulips" not in stored and b"stock" not in stored


async def test_a_late_subscriber_gets_the_partial_reply_and_can_cancel_it(cluster, model):
    cluster.worker()
    model.add(stalled("So far"), "Next.")
    async with cluster.front() as one, cluster.front() as other:
        live = await one.create()
        await live.post("Go.")
        await until(lambda: live.snapshot().partial_text)
        late = await other.open(live.session_id)
        assert (late.snapshot().partial_text, late.busy, await other.busy()) == (
            "So far",
            True,
            {live.session_id},
        )
        unwanted = await late.post("Never mind.", origin="agent")
        await late.post("Then this.", origin="agent")
        assert await late.cancel_message(unwanted)
        assert await late.cancel()
        assert await answer_of(live) == "Next."
        assert [text.split("\n")[-1] for text in transcript(live)] == ["Go.", "So far", "Then this.", "Next."]
        assert not await late.cancel()


async def test_a_turn_that_hangs_and_then_fails_is_retried(cluster, model):
    cluster.worker()
    model.add(stalled("So far"), Raw(b"{}", status=401), "Done.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Go.")
        await until(lambda: live.snapshot().partial_text)
        assert await live.retry(stop=True)
        await until(lambda: live.can_retry)
        assert await live.retry()
        await until(lambda: transcript(live) == ["Go.", "Done."] and not live.busy)


async def test_input_waits_for_a_worker_redacted_and_once(cluster, model, database_url):
    model.add("Noted.")
    async with cluster.front() as host:
        live = await host.create()
        for _ in range(2):
            await live.post("My password is hunter2.", id="m1")
        await live.cancel_message(await live.post("Not this."))
        with psycopg.connect(database_url) as db:
            stored = b"".join(row[0] for row in db.execute("SELECT body FROM minimal_agent.mail"))
        assert b"My password" in stored and b"hunter2" not in stored
        assert [item.id for item in live.snapshot().queue] == ["m1"]
    cluster.worker()
    async with cluster.front() as host:
        live = await host.open(live.session_id)
        await until(lambda: transcript(live) == ["My password is ***.", "Noted."])


async def test_a_question_holds_no_worker_and_any_front_end_answers_it_once(cluster, model, temporal):
    first = cluster.worker()
    model.add(call("refund", order="a"), "Done.")
    async with cluster.front() as one, cluster.front() as other:
        live = await one.create()
        await live.post("Refund it.")
        await until(lambda: live.questions)
        await without_worker(await workflow(cluster, temporal))
        first.kill()
        cluster.worker()
        await live.post("And hurry.")
        await without_worker(await workflow(cluster, temporal))
        with pytest.raises(SessionBusyError):
            await live.agent.ask("Barge in.", session=live.session)
        elsewhere = await other.open(live.session_id)
        (question,) = elsewhere.questions
        with pytest.raises(ConfigError, match="Answer with one of"):
            await elsewhere.answer(question.id, "perhaps")
        given = await asyncio.gather(*(each.answer(question.id, "yes") for each in (live, elsewhere)))
        assert sorted(given) == [False, True]
        assert await answer_of(live) == "Done."
        assert (lines("refunded"), transcript(live)[-2:]) == (["a"], ["And hurry.", "Done."])


async def test_a_front_end_changes_a_calls_arguments(cluster, model, temporal):
    cluster.worker()
    model.add(call("refund", order="a"), "Done.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Refund it.")
        await until(lambda: live.questions)
        await without_worker(await workflow(cluster, temporal))
        assert [meta.status for _, meta in await host.list_sessions()] == ["waiting"]
        (question,) = live.questions
        with suppress(ConfigError):  # raised if a worker finds the mistake within a few seconds
            await live.answer(question.id, "yes", arguments={"oder": "b"})
        await until(lambda: any("Did you mean 'order'" in each.problem for each in live.questions))
        assert await live.answer(question.id, True, arguments={"order": "b"}, reason="Wrong order.")
        assert await answer_of(live) == "Done."
        assert lines("refunded") == ["b"] and "Wrong order." in transcript(live)[2]


async def test_a_waiting_turn_can_be_cancelled(cluster, model, temporal):
    cluster.worker()
    model.add(call("refund", order="a"))
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Refund it.")
        await until(lambda: live.questions)
        await without_worker(await workflow(cluster, temporal))
        assert await live.cancel()
        assert ((await live.idle()).status, live.questions, lines("refunded")) == ("cancelled", [], [])
        assert "not run" in transcript(live)[-1]


async def test_waiting_for_an_answer_resets_no_limit(cluster, temporal):
    with ModelServer(lambda request: "Out." if request.get("tool_choice") else call("look")) as model:
        cluster.configure(llm={"base_url": model.url})
        cluster.worker()
        async with cluster.front() as host:
            live = await host.create()
            await live.post("Go on for ever.")
            for turns, reply in ((10, "yes"), (20, "no")):
                await until(lambda: live.questions)
                await without_worker(await workflow(cluster, temporal))
                assert len(model.bodies) == turns
                assert await live.answer(live.questions[0].id, reply)
            assert ((await live.idle()).status, len(model.bodies)) == ("max_turns", 21)


async def test_a_dead_workers_turn_goes_on_elsewhere_and_repeats_no_effect(cluster, model):
    first = cluster.worker()
    model.add(call("ship", order="a", seconds=60), stalled("Half"), "Checked.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Ship it.")
        await until(lambda: lines("shipped"))
        second = cluster.worker()
        first.kill()
        await until(lambda: live.snapshot().partial_text == "Half")
        cursor = live.cursor
        second.kill()
        cluster.worker()
        assert await answer_of(live) == "Checked."
        _, event = await anext(live.subscribe(cursor))
        assert isinstance(event, Snapshot) and not event.partial_text
        assert lines("shipped") == ["a"] and "outcome unknown" in results(model.requests[-1])[0]
        assert verify_session(live.session).problems == []


async def test_a_frozen_worker_adds_nothing_when_it_thaws(cluster, model):
    first, release = cluster.worker(), threading.Event()

    def late(request):
        release.wait(60)
        return call("ship", order="stale")

    model.add(late, "Nothing to ship.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Go.")
        await until(lambda: model.bodies)
        first.send_signal(signal.SIGSTOP)
        release.set()
        cluster.worker()
        assert await answer_of(live) == "Nothing to ship."
        first.send_signal(signal.SIGCONT)
        first.terminate()
        assert await asyncio.to_thread(first.wait, 30) == 0
        await live.refresh()
        assert (transcript(live), lines("shipped")) == (["Go.", "Nothing to ship."], [])
        assert verify_session(live.session).problems == []


async def test_a_draining_worker_lets_an_effect_finish_and_hands_the_turn_on(cluster, model):
    cluster.configure(fleet={"drain_seconds": 6})
    first = cluster.worker()
    model.add(call("ship", order="a", seconds=4), lambda r: call("look", seconds=3), "Done.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Ship it.")
        await until(lambda: lines("shipped"))
        first.terminate()
        assert await asyncio.to_thread(first.wait, 30) == 0
        second = cluster.worker()
        assert await answer_of(live) == "Done."
        assert results(model.requests[-1]) == [f"shipped by {first.pid}", f"seen by {second.pid}"]


@pytest.mark.parametrize(
    ("app", "named"),
    [("with_files", "extra plugin 'files'"), ("renamed", "no agent 'default', only 'other'")],
)
async def test_a_worker_that_does_not_match_refuses_by_name(cluster, model, app, named):
    wrong = cluster.worker(app)
    model.add("Here.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Hello.")
        with pytest.raises(MinimalAgentError, match=f"refused session {live.session_id}: it has .*{named}"):
            await answer_of(live)
        assert said(wrong, named) and not model.bodies
        cluster.worker()
        wrong.terminate()  # as an upgrade would; else each retry may go to either worker
        await until(lambda: transcript(live) == ["Hello.", "Here."])


async def test_with_temporal_down_input_is_held_until_it_is_back(cluster, model, temporal):
    cluster.worker()
    model.add("Late.")
    temporal.stop(immediate=True)
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Hello.")
    await asyncio.to_thread(temporal.start)
    await until(lambda: model.bodies)


async def test_an_outage_of_temporal_interrupts_no_tool(cluster, model, temporal):
    workers = [cluster.worker(), cluster.worker()]
    model.add(call("ship", order="a", seconds=14), "Shipped.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Ship it.")
        await until(lambda: lines("shipped"))
        temporal.stop(immediate=True)
        await asyncio.sleep(9)  # the SDK gives up 5 s after the heartbeat's timeout
        await asyncio.to_thread(temporal.start)
        assert await answer_of(live) == "Shipped."
        assert transcript(live)[2] in [f"shipped by {each.pid}" for each in workers]
        await without_worker(await workflow(cluster, temporal))


async def test_a_question_times_out_with_no_worker_at_it(cluster, model, temporal):
    cluster.configure(ask_user={"timeout": 3})
    cluster.worker("asking")
    model.add(call("ask_user", question="Red?"), "Blue, then.")
    async with cluster.front(plugins=["ask_user"]) as host:
        live = await host.create()
        await live.post("Choose.")
        await until(lambda: live.questions)
        await without_worker(await workflow(cluster, temporal))
        assert await answer_of(live) == "Blue, then."
        assert "no answer came within 3 s" in transcript(live)[2]


async def test_a_worker_that_was_replaced_cannot_fail_the_turn(cluster, database):
    exchange, now = Exchange(database), datetime.now(UTC)
    async with cluster.front() as host:
        live = await host.create()
        ref = SessionRef(live.session.scope.writer.records.key(), live.session_id, "")
        await exchange.send(ref, Requirements.of("default", live.agent), Mail(kind="wake"))
        await exchange.claim(ref, now)
        for seconds, refusal in ((-1, None), (1, "No.")):
            await exchange.refuse(ref, now + timedelta(seconds=seconds), "No.")
            assert (await exchange.read(ref, {})).refusal == refusal


async def test_a_worker_with_wrong_settings_says_so_and_swallows_no_input(
    cluster, model, postgres, database_url
):
    cluster.configure(fleet={"namespace": "nope"})
    lost = cluster.worker(wait=False)
    assert await asyncio.to_thread(lost.wait, 60) == 2 and "has no namespace 'nope'" in lost.log.read_text()
    cluster.configure(fleet={"namespace": "default", "postgres": database_url.replace("@", "typo@")})
    locked_out = cluster.worker(wait=False)
    assert said(locked_out, "password authentication failed.* Waiting for it")
    assert "typo" not in locked_out.log.read_text()
    cluster.configure(fleet={"postgres": postgres.url})
    astray = cluster.worker()
    cluster.configure(fleet={"postgres": database_url})
    model.add("Here.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Hello.")
        await asyncio.to_thread(said, astray, "another database")
        astray.terminate()
        cluster.worker()
        assert await answer_of(live) == "Here."


async def test_with_postgres_down_input_is_refused_and_the_turn_goes_on_later(cluster, model, postgres):
    # So that this outage is longer than any other kind of process would wait.
    code = (
        "from minimal_agent_plugins.store.fleet.postgres import database; database.RESTART_SECONDS = 0;"
        "import runpy; runpy.run_module('minimal_agent', run_name='__main__')"
    )
    said(cluster.start("-c", code, "worker", "--app", f"{SHOP}:agent"), "Working on")
    model.add(call("ship", order="a", seconds=1), "Shipped.")
    async with cluster.front() as host:
        live = await host.create()
        await live.post("Ship it.")
        await until(lambda: lines("shipped"))
        postgres.stop(immediate=True)
        with pytest.raises(UnavailableError, match=r"PostgreSQL at 127\.0\.0\.1"):
            await live.post("Lost?")
        await asyncio.to_thread(postgres.start)
        assert await answer_of(live) == "Shipped."
        assert "shipped by" in transcript(live)[2] and "Lost?" not in transcript(live)


async def test_a_worker_stops_in_time_with_postgres_down(cluster, model, postgres):
    cluster.configure(fleet={"drain_seconds": 0})
    worker = cluster.worker()
    model.add(call("ship", order="a", seconds=60))
    async with cluster.front() as host:
        await (await host.create()).post("Ship it.")
        await until(lambda: lines("shipped"))
        postgres.stop(immediate=True)
        worker.terminate()
        assert await asyncio.to_thread(worker.wait, 30) == 1
        await asyncio.to_thread(postgres.start)


async def test_a_running_session_rewinds_and_is_deleted_from_any_front_end(cluster, model):
    cluster.worker()
    model.add("One.", stalled("Tw"), stalled("Thr"))
    async with cluster.front() as one, cluster.front() as other:
        live = await one.create()
        elsewhere = await other.open(live.session_id)
        await live.post("1")
        await answer_of(live)
        await live.post("2")
        await until(lambda: elsewhere.snapshot().partial_text)
        await elsewhere.rewind(to_run=2)
        await until(lambda: transcript(live) == ["1", "One."] and not live.busy)
        await live.post("3")
        await until(lambda: elsewhere.snapshot().partial_text)
        assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["1", "One.", "3"]
        await other.delete(live.session_id)
        assert await one.list_sessions() == []


async def test_a_long_session_keeps_a_short_history(cluster, temporal):
    with ModelServer(lambda request: Reply("Yes.")) as model:
        cluster.configure(llm={"base_url": model.url})
        cluster.worker()
        async with cluster.front() as host:
            live = await host.create()
            for number in range(60):
                await live.post(f"Number {number}?", origin="cron")
            await answer_of(live)
            assert len(transcript(live)) == 120
    history = (await (await workflow(cluster, temporal)).fetch_history()).events
    assert history[0].workflow_execution_started_event_attributes.continued_execution_run_id
    assert len(history) < 300
