"""Each extension point's type, as the loader and a type checker hold a plugin to it."""

import pytest

from minimal_agent import Agent, ConfigError, Middleware, hookimpl
from minimal_agent.context import Projection
from minimal_agent.session import State


def source(**fields):
    return type("Source", (), {"name": "notes", "gather": lambda self, session: "", **fields})


def state():
    return type("Count", (State,), {"name": "count", "reset": print, "apply": print})


def projection(**fields):
    return type("Shout", (Projection,), {"name": "shout", **fields})


@pytest.mark.parametrize(
    ("hook", "items", "cause"),
    [
        ("context_sources", [source(include="never")], "'demo' .* include = 'never'. Use one of 'always'"),
        ("context_sources", [source(placement="turn")], "'demo' .* placement = 'turn'. Use one of 'session'"),
        ("context_sources", [source(), source()], "Two context sources are named 'notes'.*'demo'"),
        ("state", [state(), state()], "Two states are named 'count'.*'demo'"),
        ("projections", [projection()], "'demo' .* has no project"),
        ("projections", [projection(project=print, protective="no")], "'demo' .* protective = 'no'"),
        ("projections", [projection(project=print, protected=True)], "'demo' .* protected where protective"),
        ("middleware", [type("Idle", (Middleware,), {})], "'demo' .* has none of wrap_model, wrap_tool"),
    ],
)
def test_a_broken_contract_names_the_plugin(scripted, hook, items, cause):
    plugin = type("Demo", (), {f"register_{hook}": hookimpl(lambda self: items)})()
    with pytest.raises(ConfigError, match=cause):
        Agent(scripted.llm(), plugins=[plugin])
