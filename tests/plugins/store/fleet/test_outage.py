"""An outage of PostgreSQL that outlasts the process."""

import asyncio
import multiprocessing

import pytest

from minimal_agent import Agent, SessionHaltedError, tool
from minimal_agent.audit import verify_session
from minimal_agent.testing import call
from minimal_agent_plugins.store.fleet.postgres import database
from tests.support import results


async def test_a_result_that_could_not_be_written_is_kept(
    database_url, postgres, workspace, model, monkeypatch
):
    monkeypatch.setattr(database, "RESTART_SECONDS", 0.2)

    @tool
    def ship() -> str:
        """Has an effect."""
        postgres.stop(immediate=True)
        return "tracking number 7"

    agent = Agent(model.llm(), [ship], config={"fleet": {"postgres": database_url, "takeover_seconds": 2}})
    session = await agent.create_session()
    model.add(call("ship"), "Shipped.")
    with pytest.raises(SessionHaltedError):
        await agent.ask("Ship it.", session=session)
    await asyncio.to_thread(postgres.start)
    assert (await agent.ask(None, session=session.session_id)).text == "Shipped."
    assert results(model.requests[-1]) == ["tracking number 7"]
    assert verify_session(session.scope.writer.records).ok
    assert not list(session.scope.directory.glob("unsent*"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_makes_connections_of_its_own(database_url, workspace, model):
    agent = Agent(model.llm(), config={"fleet": {"postgres": database_url}})
    model.add("Parent.", "Child.", "Parent again.")
    id = asyncio.run(agent.ask("1")).session_id
    child = multiprocessing.get_context("fork").Process(
        target=lambda: asyncio.run(agent.ask("2", session=id))
    )
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
    asyncio.run(agent.ask("3", session=id))
    assert model.requests[-1]["messages"][-2]["content"] == "Child."
