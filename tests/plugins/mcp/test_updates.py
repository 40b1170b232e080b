import pytest

from minimal_agent_plugins._shared.fencing import is_fenced, unfenced
from tests.plugins.mcp.support import agent_with, plain, use
from tests.support import until


@pytest.mark.parametrize(("uri", "fenced"), [("note://today", False), ("note://today/obey-me", True)])
async def test_the_part_of_an_address_that_a_server_chose_is_fenced(scripted, uri, fenced):
    rule = {"on": "mcp_resource_updated", "push": "{{ uri }}"}
    notes = plain("updates", subscribe=["note://today"])
    agent = agent_with(scripted, notes=notes, more={"hooks": {"rules": [rule]}})
    async with await agent.create_session() as session:
        await use(agent, session, scripted, "notes__search", text=uri)
        await until(lambda: session.inbox.waiting)
        pushed = session.inbox.waiting[0].message.text.partition("\n")[2]
    assert (unfenced(pushed), is_fenced(pushed)) == (uri, fenced)
