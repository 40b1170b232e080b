"""What pluggy's markers do to the items that hooks return."""

import pytest

from minimal_agent import Agent, PluginError, hookimpl
from minimal_agent.plugins import PluginSet, select

HOOK = "register_commands"


def listing(name, *items, **marks):
    return type(name, (), {HOOK: hookimpl(**marks)(lambda self: list(items))})()


def registered(*plugins):
    loaded = PluginSet(select(["-base", *plugins]), [HOOK])
    return [(each.plugin, each.item) for each in loaded.registrations]


def test_the_order_is_the_selections_unless_a_hook_asks_to_be_first_or_last():
    plugins = [
        listing("z", 1, trylast=True),
        listing("b", 2, 3),
        listing("a", 4),
        listing("y", 5, tryfirst=True),
    ]
    assert registered(*plugins) == [("y", 5), ("b", 2), ("b", 3), ("a", 4), ("z", 1)]


def test_a_wrapper_edits_the_results_and_owns_only_what_it_adds():
    class Editor:
        @hookimpl(wrapper=True)
        def register_commands(self):
            results = yield
            return [["new"], *([item for item in items if item != "old"] for items in results)]

    found = registered(listing("a", "old", "same"), Editor(), listing("b", "same"))
    assert found == [("editor", "new"), ("a", "same"), ("b", "same")]


def test_a_wrapper_neither_hides_a_failure_nor_is_blamed_for_it():
    class Lenient:
        @hookimpl(wrapper=True)
        def register_commands(self):
            try:
                return (yield)
            except Exception:
                return []

    with pytest.raises(PluginError, match=r"'broken' failed in register_commands\(\): ZeroDivisionError"):
        registered(Lenient(), type("Broken", (), {HOOK: hookimpl(lambda self: 1 / 0)})())


@pytest.mark.parametrize(
    ("mark", "body", "cause"),
    [
        ("wrapper", "yield", "must return a list of lists"),
        ("wrapper", "yield; yield", "yields only once"),
        ("wrapper", "yield; 1 / 0", "ZeroDivisionError"),
        ("wrapper", "yield; return [[42]]", "returned 42 .* not a tool"),
        ("hookwrapper", "yield", "Use wrapper=True"),
    ],
)
def test_a_broken_wrapper_is_named_and_takes_nothing_with_it(site, scripted, mark, body, cause):
    site.install(
        "editor", f"from minimal_agent import hookimpl\n@hookimpl({mark}=True)\ndef register_tools(): {body}"
    )
    with pytest.raises(PluginError, match=f"Plugin 'editor' .*{cause}"):
        Agent(scripted.llm(), plugins=["editor"])
    assert "read_file" in [each.name for each in Agent.from_config(llm=scripted.llm()).tools]
