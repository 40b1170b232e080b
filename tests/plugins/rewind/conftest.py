import pytest

from minimal_agent import Agent, tool
from minimal_agent.testing import call
from minimal_agent_plugins.rewind.api import Rewinder
from tests.plugins.rewind.files import sh


@pytest.fixture
def work(scripted, workspace):
    """Runs each script as a turn's tool call, and returns the session's Rewinder."""

    @tool
    def shell(script: str) -> str:
        sh(script)
        return "ok"

    async def work(*scripts):
        work.agent = Agent(scripted.llm(), [shell], plugins=["rewind"], workspace_root=workspace)
        session_id = None
        for script in scripts:
            scripted.add(*([call("shell", script=script)] if script else []), "done")
            session_id = (await work.agent.ask("go", session=session_id)).session_id
        return Rewinder(work.agent.session_manager, session_id)

    return work
