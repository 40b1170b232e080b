import threading
import time

import pytest

from minimal_agent import SessionManager
from minimal_agent._storage.allowance import QUICK_BYTES, Allowance
from minimal_agent._storage.writer import Kind, Writer


def test_a_holder_that_leaves_during_anothers_last_write_loses_nothing(tmp_path, monkeypatch):
    records = SessionManager(base_dir=tmp_path).create_session(model="m", backend="b").scope.writer.records
    writer = Writer(records, "only")

    def write(data):
        writer.write(Kind.JOURNAL, "notes", data)

    with writer.held_now():
        other, append = threading.Thread(target=writer.extend_hold()), writer._lease.append

        def busy_append(name, data, at):
            append(name, data, at)
            if data == b"1\n":
                write(b"2\n")
            elif data == b"2\n":  # the first holder looks at the queue no more
                write(b"3\n")
                other.start()
                other.join(0.2)

        monkeypatch.setattr(writer._lease, "append", busy_append)
        write(b"1\n")
    other.join()
    assert records.read("notes") == b"1\n2\n3\n"
    assert not records.held()


@pytest.fixture
async def watched(tmp_path, monkeypatch):
    """A held writer whose stream is mended, and for each later append whether the event loop made it."""
    records = SessionManager(base_dir=tmp_path).create_session(model="m", backend="b").scope.writer.records
    writer, on_loop, mishaps = Writer(records, "only"), [], []
    monkeypatch.setattr("minimal_agent._storage.writer.allowance", Allowance())
    monkeypatch.setattr("minimal_agent._storage.allowance.REST", 100_000)
    monkeypatch.setattr("minimal_agent._storage.allowance.SLOW_SECONDS", 60)

    async def write(data, **options):
        writer.write(Kind.JOURNAL, "notes", data)
        await writer.flush(**options)

    with writer.held_now():
        await write(b"0\n")
        append = writer._lease.append

        def watched_append(name, data, at):
            on_loop.append(threading.current_thread() is threading.main_thread())
            if mishaps:
                mishaps.pop()()
            append(name, data, at)

        monkeypatch.setattr(writer._lease, "append", watched_append)
        yield write, on_loop, mishaps, records


async def test_the_loop_makes_only_small_appends_that_need_no_sync(watched):
    write, on_loop, _, records = watched
    await write(b"1\n")
    await write(large := b"2" * QUICK_BYTES + b"\n")
    await write(b"3\n", durable=True)
    assert on_loop == [True, False, False]
    assert records.read("notes") == b"0\n1\n" + large + b"3\n"


async def test_an_append_that_fails_on_the_loop_is_tried_again_in_a_thread(watched):
    write, on_loop, mishaps, records = watched

    def fail():
        raise OSError("No space left on device")

    mishaps.append(fail)
    await write(b"1\n")
    assert on_loop == [True, False]
    assert records.read("notes") == b"0\n1\n"


async def test_after_a_slow_append_threads_do_the_writing(watched, monkeypatch):
    write, on_loop, mishaps, _ = watched
    monkeypatch.setattr("minimal_agent._storage.allowance.SLOW_SECONDS", 0.002)
    mishaps.append(lambda: time.sleep(0.01))
    await write(b"1\n")
    await write(b"2\n")
    assert on_loop == [True, False]
