"""Each folder here was written by the version that had its format. Never change one."""

import shutil
from pathlib import Path

import pytest

from minimal_agent import Agent, SessionManager, tool
from minimal_agent._storage.meta import FORMAT
from minimal_agent.audit import verify_session
from minimal_agent.session import past_runs
from tests.support import texts, until

SAMPLES = Path(__file__).parent


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_a_stored_session_opens_whole_and_goes_on(version, scripted, tmp_path):
    shutil.copytree(SAMPLES / f"v{version}", tmp_path / "sample")
    manager = SessionManager(base_dir=tmp_path)
    report = verify_session(tmp_path / "sample")
    assert (report.problems, report.verified, report.scopes) == ([], 5, 2)
    assert [(run.prompt, run.live) for run in past_runs(manager.open_session("sample").history)] == [
        ("one", True),
        ("two", False),
        ("three", True),
    ]
    scripted.add("paid")
    pay = tool(name="pay", needs_permission=True)(lambda: "receipt")
    async with await Agent(scripted.llm(), [pay], session_manager=manager).attach("sample") as live:
        await until(lambda: live.questions)
        await live.answer(live.questions[0].id, "yes")
        await live.idle()
    said = ["one", "[Sub-agent 1: child]\ndone", "first", "three", "receipt", "queued", "paid"]
    assert [text for text in texts(manager.read_messages("sample")) if text] == said
    assert live.session.usage.total_tokens == 90
