"""Each extension point's type, as the loader and a type checker hold a plugin to it."""

import subprocess
import sys

import pytest

from minimal_agent import Agent, ConfigError, Middleware, hookimpl
from minimal_agent.context import Projection
from minimal_agent.session import State
from minimal_agent_plugins.commands.manage.scaffold import scaffold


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


def test_mypy_accepts_the_scaffold_and_refuses_a_tool_that_is_none(tmp_path):
    pytest.importorskip("mypy")
    package = scaffold("dice", tmp_path / "dice") / "src" / "agent_dice"
    hooks = (package / "__init__.py").read_text()
    (package / "wrong.py").write_text(hooks.replace("[dice_greet]", "[42]"))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", str(package)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1, done.stdout
    assert "wrong.py" in errors[0] and 'incompatible type "int"' in errors[0]
