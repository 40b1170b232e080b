import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.plugins import installed_plugins
from tests.support import add

OURS = [name for name, plugin in installed_plugins().items() if plugin.first_party]
NEEDED = {"store", "environment", "search", "budget", "hooks"}


@pytest.mark.parametrize("name", OURS)
async def test_without_one_plugin_the_rest_work_or_the_start_names_it(scripted, name):
    def make():
        return Agent.from_config(llm=scripted.llm(), tools=[add], plugins=[f"-{name}"])

    if name in NEEDED:
        with pytest.raises(ConfigError, match=f"'{name}'"):
            await make().create_session()
    else:
        scripted.add("Done.")
        assert (await make().ask("Go.")).text == "Done."
