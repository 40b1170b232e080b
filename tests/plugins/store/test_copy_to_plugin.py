"""`sessions copy` with a plugin's store."""

import shutil

import pytest
from click.testing import CliRunner

from minimal_agent import Agent, SessionManager
from minimal_agent._storage.memory import _MemoryLease, _MemoryRecords
from minimal_agent.cli import main
from minimal_agent.testing import ScriptedModel

PLUGIN = """
from minimal_agent import hookimpl
from minimal_agent._storage.memory import MemoryStore
from minimal_agent.plugins import Service
from minimal_agent.session import Store

store = MemoryStore()

class Elsewhere(MemoryStore):
    def __init__(self) -> None:
        self.__dict__ = store.__dict__

@hookimpl
def register_services(): return [Service(Store, Elsewhere)]
"""


def copy(*arguments):
    result = CliRunner().invoke(main, ["sessions", "copy", *arguments])
    return result.exit_code, result.output


async def test_a_copy_that_was_cut_short_goes_on_and_comes_back_whole(site, workspace, monkeypatch):
    agent = Agent(ScriptedModel(["Hello."]).llm())
    async with await agent.create_session(owner="alice") as session:
        await agent.ask("Hi.", session=session, owner="alice")
    session_id, folder = session.session_id, session.session_dir
    before = {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
    assert "no other store" in copy("--all", "--to", "elsewhere")[1]
    site.install("elsewhere", PLUGIN)
    assert "Use --to elsewhere" in copy("--all", "--to", "nowhere")[1]

    append = _MemoryLease.append

    def failing(lease, stream, data, at):
        if stream == "messages.jsonl":
            raise OSError("The disk is full.")
        append(lease, stream, data, at)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_MemoryLease, "append", failing)
        assert copy(session_id, "--to", "elsewhere")[0] == 1
    assert SessionManager.from_config().list_sessions() == []
    assert copy(session_id, "--to", "elsewhere") == (0, f"Copied {session_id}.\n")
    assert "already in" in copy(session_id, "--to", "elsewhere")[1]
    assert len(SessionManager.from_config().list_sessions(owner="alice")) == 1

    shutil.rmtree(folder)
    assert "does not list" in copy("--all", "--to", "files")[1]
    names = _MemoryRecords.names

    def with_the_top(records, folder):
        return names(records, folder) if folder else sorted({name.split("/")[0] for name in records._files()})

    monkeypatch.setattr(_MemoryRecords, "names", with_the_top)
    assert copy("--all", "--to", "files") == (0, f"Copied {session_id}.\n")
    assert {path: path.read_bytes() for path in before} == before
