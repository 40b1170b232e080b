import asyncio
import os
import signal
import threading

import psycopg
import pytest
from hypothesis import given, settings, strategies as st

from minimal_agent import Agent, MinimalAgentError, SessionBusyError, SessionHaltedError, SessionManager, tool
from minimal_agent.audit import verify_session
from minimal_agent.errors import UnavailableError
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import call
from minimal_agent.testing.fixtures import StoreContract
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.postgres.database import Database
from minimal_agent_plugins.store.fleet.postgres.lease import STATEMENT_BYTES, LeaseLostError
from minimal_agent_plugins.store.fleet.postgres.store import PostgresStore
from tests.plugins.store.fleet.servers import answers_lost, other_process, wait_until

HOLDER = """
from minimal_agent_plugins.store.fleet.postgres.store import PostgresStore
lease = PostgresStore(database).create(pathlib.Path.cwd(), "a").lease()
lease.append("log", b"1\\n", 0)
print("held")
input()
for write, *values in [(lease.append, "log", b"late\\n", 2), (lease.put, "doc", b"x"), (lease.sync, [])]:
    try:
        print(write(*values))
    except Exception as error:
        print(type(error).__name__)
lease.release()
print("released")
input()
"""


@pytest.fixture
def store(database):
    return PostgresStore(database)


class TestPostgresStore(StoreContract):
    pass


def test_a_stream_reads_the_same_from_any_offset(store, tmp_path):
    records = store.create(tmp_path, "a")
    lease, names = records.lease(), map(str, range(10**6))

    @settings(max_examples=20)
    @given(st.binary(max_size=3), st.lists(st.binary(max_size=4), max_size=4))
    def check(first, more):
        lease.put(name := next(names), whole := first)
        for data in more:
            lease.append(name, data, len(whole))
            whole += data
        starts = range(len(whole) + 2)
        assert [records.read(name, start) for start in starts] == [whole[start:] for start in starts]

    check()


def test_odd_names_are_only_names(store, tmp_path):
    records = store.create(tmp_path / "caf\udce9", "a")
    lease = records.lease()
    for name in ("a/x", "a/y/z", "a%/b", "a0/c", "ab"):
        lease.put(name, b"1")
    assert (records.names("a"), records.names("a%"), records.read("\x00\ud83d")) == (["x", "y"], ["b"], b"")
    assert (store.ids(tmp_path / "caf\udce9"), store.held_ids(tmp_path / "caf\udce9")) == (["a"], ["a"])


def test_a_killed_holder_frees_its_session(store, database_url, workspace):
    with other_process(database_url, HOLDER) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(SessionBusyError):
            store.open(workspace, "a").lease()
    wait_until(lambda: not store.open(workspace, "a").held(), seconds=1.5)
    assert store.open(workspace, "a").lease().mend("log") == 2


def test_a_frozen_holder_is_displaced_and_cannot_write_when_it_thaws(store, database_url, workspace):
    records = store.open(workspace, "a")
    with other_process(database_url, HOLDER) as holder:
        assert holder.stdout.readline() == "held\n"
        os.kill(holder.pid, signal.SIGSTOP)
        assert records.held()
        wait_until(lambda: not records.held())
        lease = records.lease()
        os.kill(holder.pid, signal.SIGCONT)
        print(file=holder.stdin)
        assert [holder.stdout.readline().strip() for _ in range(4)] == [*["LeaseLostError"] * 3, "released"]
    lease.append("log", b"2\n", 2)
    assert (records.read("log"), records.read("doc"), records.held()) == (b"1\n2\n", b"", True)


def test_a_holder_keeps_its_session_through_a_restart(store, database_url, postgres, workspace):
    with other_process(database_url, HOLDER) as holder:
        assert holder.stdout.readline() == "held\n"
        os.kill(holder.pid, signal.SIGSTOP)  # so that it is the last to reconnect
        postgres.stop(immediate=True)
        postgres.start()
        with pytest.raises(SessionBusyError):
            store.open(workspace, "a").lease()
        os.kill(holder.pid, signal.SIGCONT)
        print(file=holder.stdin)
        assert [holder.stdout.readline().strip() for _ in range(4)] == [*["None"] * 3, "released"]
        assert store.open(workspace, "a").read("log") == b"1\nlate\n"


def test_work_whose_answer_was_lost_is_done_once(store, database, tmp_path):
    with answers_lost(database):
        records = store.create(tmp_path, "a")
        lease = records.lease()
        lease.append("log", b"1\n", 0)
        lease.append("log", b"1\n", 2)
        lease.sync(["log"])
        lease.release()
        assert records.read("log") == b"1\n1\n"
        store.delete(tmp_path, "a")
    assert (store.ids(tmp_path), list(tmp_path.iterdir())) == ([], [])


def test_writes_made_together_land_all_or_not_at_all(store, database, tmp_path):
    records = store.create(tmp_path, "a")
    lease, big = records.lease(), b"x" * STATEMENT_BYTES
    with pytest.raises(SessionBusyError), lease.together():
        lease.append("one", b"1\n", 0)
        lease.append("two", b"2\n", 5)
    assert records.tree() == []
    with answers_lost(database), lease.together():
        lease.put("big", big)
        lease.append("one", b"1\n", 0)
        lease.put("doc", b"d")
    assert [records.read(name) for name in records.tree()] == [big, b"d", b"1\n"]


async def test_a_displaced_run_halts_before_its_next_side_effect(scripted, store, database):
    done = []

    @tool
    def act() -> str:
        done.append(True)
        return "done"

    def displace(request):
        database.run(lambda db: db.execute("UPDATE sessions SET epoch = epoch + 1, holder = NULL"))
        return call("act")

    scripted.add(displace)
    manager = SessionManager(store=store)
    with pytest.raises(SessionHaltedError, match="another process took"):
        await Agent(scripted.llm(), [act], session_manager=manager).ask("Go.")
    (meta,) = manager.list_sessions()
    assert (done, [each.text for each in manager.read_messages(meta.session_id)]) == ([], ["Go."])


def test_a_barrier_fails_if_the_database_lost_a_write(store, database, tmp_path):
    lease = store.create(tmp_path, "a").lease()
    lease.append("log", b"1\n", 0)
    database.run(lambda db: db.execute("DELETE FROM chunks"))
    with pytest.raises(MinimalAgentError, match="lost writes"):
        lease.sync(["log"])


def test_a_new_epoch_fences_a_live_holder(store, database, tmp_path):
    records = store.create(tmp_path, "a")
    old = records.lease()
    database.run(lambda db: db.execute("UPDATE sessions SET epoch = epoch + 1, holder = NULL"))
    records.lease()
    with pytest.raises(LeaseLostError):
        old.append("log", b"1\n", 0)
    old.release()
    assert records.held()


def test_a_release_and_a_deletion_are_announced(store, database, tmp_path):
    records = store.create(tmp_path, "a")
    with psycopg.connect(database.link.conninfo, autocommit=True) as listener:
        listener.execute("LISTEN minimal_agent")
        for act in (records.lease().release, lambda: store.delete(tmp_path, "a")):
            act()
            assert [each.payload for each in listener.notifies(timeout=9, stop_after=1)] == [
                str(records.key())
            ]
    with pytest.raises(SessionNotFoundError):
        records.lease()


def test_a_release_while_the_database_is_down_takes_effect_later(store, database_url, postgres, tmp_path):
    lease = store.create(tmp_path, "a").lease()
    postgres.stop()
    lease.release()
    postgres.start()
    other = PostgresStore(Database(FleetConfig(postgres=database_url, connections=1)))
    wait_until(lambda: not other.open(tmp_path, "a").held(), seconds=5)


async def test_a_capped_run_carries_on_through_a_crash_of_the_database(scripted, database_url, postgres):
    restart = threading.Timer(0.5, postgres.start)

    @tool
    def crash() -> str:
        postgres.stop(immediate=True)
        restart.start()
        return "done"

    scripted.add(call("crash"), "Fine.")
    config = {"fleet": {"postgres": database_url}, "budget": {"daily_tokens": 10**6}}
    agent = Agent(scripted.llm(), [crash], config=config)
    result = await agent.ask("Go.")
    restart.join()
    report = verify_session(agent.session_manager.records(result.session_id))
    assert (result.text, report.problems, report.verified) == ("Fine.", [], 2)


async def test_with_the_database_down_input_is_refused_and_the_handle_works_later(scripted, store, postgres):
    manager = SessionManager(store=store)
    agent = Agent(scripted.llm(), session_manager=manager)
    session = await agent.create_session()
    postgres.stop()
    attempts = (
        agent.ask("Lost?", session=session),
        agent.ask("New?"),
        asyncio.to_thread(manager.list_sessions),
    )
    errors = await asyncio.gather(*attempts, return_exceptions=True)
    postgres.start()
    assert [type(each) for each in errors] == [UnavailableError] * 3
    assert [each.name for each in manager.base_dir.iterdir()] == [session.session_id]
    scripted.add("Back.")
    await agent.ask("Again.", session=session)
    assert [each.text for each in manager.read_messages(session.session_id)] == ["Again.", "Back."]


def test_a_held_session_can_be_annotated_and_its_revision_then_changes(database, workspace):
    store = PostgresStore(database)
    lease = store.create(workspace, "a").lease()
    lease.put("session.json", b"{}")
    records, seen = store.open(workspace, "a"), []
    for data in (b"one", b"two", b"two"):
        records.annotate("labels.json", data)
        assert records.read("labels.json") == data
        seen.append(store.revisions(workspace, ["a", "b"], ["session.json", "labels.json"]))
    lease.release()
    assert seen[0] != seen[1] == seen[2] and list(seen[0]) == ["a"]
