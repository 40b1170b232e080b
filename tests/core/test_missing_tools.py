"""What a run and the other tools' names do when bridged tools do not load."""

import pytest

from minimal_agent import Agent, ConfigError, hookimpl, tool
from minimal_agent.testing import ScriptedModel, call
from minimal_agent.tools import BridgeEntry, BridgeSource


def plugin(name, *, down=False, required=False):
    class Source(BridgeSource):
        def __init__(self):
            super().__init__(f"{name}.tools", {"all": BridgeEntry(required=required)})

        def load(self, label, entry):
            if down:
                raise OSError("no answer")
            return [tool(name="search", description="Search.", needs_permission=True)(lambda: f"in {name}")]

    class Plugin:
        @hookimpl
        def register_tools(self):
            return [Source]

    Plugin.name = name
    return Plugin()


async def test_a_required_set_stops_the_run_before_its_first_call(workspace):
    model = ScriptedModel(["Done."])
    with pytest.raises(ConfigError, match=r"desk\.tools\.all.*no answer"):
        await Agent(model.llm(), plugins=[plugin("desk", down=True, required=True)]).ask("Go.")
    assert not model.requests


async def test_an_outage_moves_no_name(workspace):
    for down, names in ((False, {"wiki_search", "desk_search"}), (True, {"wiki_search"})):
        model = ScriptedModel(["Done."])
        await Agent(model.llm(), plugins=[plugin("wiki"), plugin("desk", down=down)]).ask("Go.")
        assert {each.name for each in model.requests[0].tools} == names


@pytest.mark.parametrize(("rule", "runs"), [("search", False), ({"plugin": "wiki", "tool": "search"}, True)])
async def test_a_bare_rule_waits_for_a_source_that_was_never_seen(workspace, caplog, rule, runs):
    model = ScriptedModel([call("search"), "Done."])
    plugins = ["base", plugin("wiki"), plugin("desk", down=True)]
    await Agent(model.llm(), plugins=plugins, config={"permissions": {"allow": [rule]}}).ask("Go.")
    assert ("in wiki" in str(model.requests[-1].messages)) is runs
    assert caplog.text.count("The tools of desk have never all loaded here") == 1


def bridge(entries, down=()):
    class Source(BridgeSource):
        def __init__(self):
            super().__init__("desk.tools", entries)

        def load(self, label, entry):
            if label in down:
                raise OSError("no answer")
            return entry.build(
                label, [("search", None)], lambda _, name, __: tool(name=name, description=label)(lambda: "")
            )

    class Desk:
        @hookimpl
        def register_tools(self):
            return [Source]

    return Desk()


async def test_a_required_set_fails_if_include_names_no_tool(workspace):
    desk = bridge({"a": BridgeEntry(include=["search", "serch"], required=True)})
    with pytest.raises(ConfigError, match=r"include names 'serch'.*Did you mean 'search'"):
        await Agent(ScriptedModel(["Done."]).llm(), plugins=[desk]).ask("Go.")


async def test_an_entry_that_is_down_keeps_its_name_from_the_next(workspace):
    a, b = "[desk.tools.a]", "[desk.tools.b]"
    for keys, down, offered in (("ab", [], [a]), ("ab", [a], []), ("ab", [], [a]), ("b", [], [b])):
        model = ScriptedModel(["Done."])
        await Agent(model.llm(), plugins=[bridge({key: BridgeEntry() for key in keys}, down)]).ask("Go.")
        assert [each.description for each in model.requests[0].tools or ()] == offered
