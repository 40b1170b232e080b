import threading

from minimal_agent import SessionManager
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
