import pytest

from minimal_agent.testing.fixtures import StoreContract
from minimal_agent_plugins.store.files import FileStore


class TestFileStore(StoreContract):
    @pytest.fixture
    def store(self):
        return FileStore()


@pytest.mark.parametrize("before", [b"", b"{}\n", b"{}\n" * 50_000], ids=len)
@pytest.mark.parametrize("size", [1, 65_535, 65_536, 200_000])
def test_a_torn_tail_of_any_size_is_set_aside(tmp_path, before, size):
    records = FileStore().create(tmp_path, "a")
    (records.directory / "log").write_bytes(before + b"x" * size)
    lease = records.lease()
    assert lease.mend("log") == len(before)
    lease.release()
    assert records.read("log") == before
    assert [path.stat().st_size for path in records.directory.glob("log.torn-*")] == [size]
