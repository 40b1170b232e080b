"""Sessions that are named by a project, and have no folder."""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError, SessionManager
from minimal_agent.audit import verify_session
from minimal_agent.session import SessionNotFoundError
from minimal_agent.testing import Reply, ScriptedModel
from minimal_agent.testing.fixtures import StoreContract
from minimal_agent_plugins.store.fleet.config import FleetConfig
from minimal_agent_plugins.store.fleet.postgres.database import Database
from minimal_agent_plugins.store.fleet.postgres.store import PostgresStore
from tests.support import read_only

MACHINE = """
import sys
from minimal_agent import Agent
from minimal_agent.testing import Reply, ScriptedModel

url, session_id = sys.argv[1:]
llm = ScriptedModel([Reply("There.", usage=(3000, 10))]).llm()
agent = Agent(llm, config={"fleet": {"postgres": url, "project": "shop"}})
print(agent.ask_sync("Go.", session=session_id, owner="ann").text)
sessions = agent.session_manager
sessions.delete_session(sessions.create_session(model="m", backend="b").session_id)
"""


def agent_of(url, **fleet):
    llm = ScriptedModel(lambda request: Reply("Here.", usage=(3000, 10))).llm()
    config = {"fleet": {"postgres": url, **fleet}, "budget": {"session_tokens": 8000}}
    return Agent(llm, prompt="Hi.", options={"max_tokens": 10}, config=config)


class TestProjectStore:
    @pytest.fixture
    def store(self, database_url):
        return PostgresStore(Database(FleetConfig(postgres=database_url, project="shop")))

    test_listing = StoreContract.test_sessions_are_created_listed_and_deleted
    test_an_agent = StoreContract.test_an_agent_records_resumes_and_verifies


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
async def test_a_read_only_machine_shares_sessions_and_caps_and_other_projects_do_not(database_url):
    here = agent_of(database_url, project="shop")
    session_id = (await here.ask("Go.", owner="ann")).session_id
    await here.ask("Go.", session=session_id, owner="ann")
    command = read_only(sys.executable, "-c", MACHINE, database_url, session_id, cwd="/usr")
    there = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (there.stdout, there.stderr) == ("There.\n", "")
    result = await here.ask("Go.", session=session_id, owner="ann")
    assert result.status == "limit" and "There." in [message.text for message in result.messages]
    session = await here.load_session(session_id, owner="ann")
    for where in (session, session.session_dir):
        assert (verify_session(where).problems, verify_session(where).verified) == ([], 3)
    assert [meta.session_id for meta in here.session_manager.list_sessions(owner="ann")] == [session_id]
    assert here.session_manager.list_sessions(owner="bob") == []
    assert list(Path().iterdir()) == []
    for other in (agent_of(database_url, project="blog"), agent_of(database_url)):
        assert other.session_manager.list_sessions() == []
        with pytest.raises(SessionNotFoundError):
            await other.load_session(session_id, owner="ann")


async def test_sessions_under_a_path_stay_there_until_they_are_moved_with_their_spend(
    database_url, cli, caplog
):
    before = agent_of(database_url)
    session_id = (await before.ask("Go.")).session_id
    await before.ask("Go.", session=session_id)
    after = agent_of(database_url, project="shop")
    assert after.session_manager.list_sessions() == []
    assert "minimal-agent fleet move-sessions" in caplog.text
    settings = {"MINIMAL_AGENT_FLEET__POSTGRES": database_url, "MINIMAL_AGENT_FLEET__PROJECT": "shop"}
    assert cli("fleet", "move-sessions", env=settings).stdout.endswith("to the project shop: 1.\n")
    after.session_manager = SessionManager(base_dir="elsewhere")
    assert [(await after.ask("Go.", session=session_id)).status for _ in range(2)] == ["completed", "limit"]


async def test_with_no_project_and_no_place_for_a_folder_it_says_what_to_set(database_url):
    Path(".minimal_agent").touch()
    with pytest.raises(ConfigError, match='project = "NAME"'):
        await agent_of(database_url).ask("Go.")


async def test_a_first_message_sent_twice_at_once_makes_one_session(database_url):
    agents = [agent_of(database_url, project="shop") for _ in range(3)]
    results = await asyncio.gather(*(each.ask("Go.", id="a", owner="ann") for each in agents))
    assert [each.text for each in results] == ["Here."] * 3
    assert sum(each.usage.total_tokens for each in results) == 3010
    assert len(await agents[0].list_sessions(owner="ann")) == 1
