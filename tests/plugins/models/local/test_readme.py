"""What the README's steps rest on. `tox -e readme` takes the steps themselves, on the real model."""

from minimal_agent import LLM, Agent

DICE = '''
from minimal_agent import hookimpl, tool

@tool
def roll() -> int:
    """Roll a die."""
    return 4

@hookimpl
def register_tools():
    return [roll]
'''


async def test_smollm3_is_offered_five_built_in_tools_and_those_of_other_plugins(site, tiny_gguf, tmp_path):
    site.install("dice", DICE)
    weights = tmp_path / "SmolLM3-tiny.gguf"
    weights.write_bytes(tiny_gguf.read_bytes())
    agent = Agent.from_config(llm=LLM(str(weights), backend="local"))
    await agent.llm.prepare()
    async with await agent.create_session() as session:
        catalog = session.scope.wiring.catalog
        await catalog.refresh()
    offered = {tool.name for tool in catalog.offered}
    assert offered == {"roll", "read_file", "write_file", "glob", "grep", "run_shell"}
