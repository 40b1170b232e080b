"""Every way that a guard, a gate or a protective projection could drop out unnoticed."""

import json
import sys
from pathlib import Path

import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.config import trust
from minimal_agent.testing import call
from tests.support import results

HEAD = """
from minimal_agent import hookimpl, tool
from minimal_agent.agent import TurnStep
from minimal_agent.llm import BudgetGate, LimitReached
from minimal_agent.plugins import Service
from minimal_agent.tools import Deny, ToolGuard
"""
GUARD = """
class NoWrites(ToolGuard):
    async def check(self, call):
        return Deny("No writes.")

@hookimpl
def register_tool_guards(): return [NoWrites]
"""
GATE = """
class Closed(BudgetGate):
    async def reserve(self, call):
        raise LimitReached("Closed.")

@hookimpl
def register_budget_gates(): return [Closed]
"""
SCRUB = """
class Scrub:
    name = "redact"
    protective = True
    async def project(self, messages):
        return [each.model_copy(update={"content": each.text.replace("hunter2", "***")}) for each in messages]

@hookimpl
def register_projections(): return [Scrub]
"""
STEP = """
class Curfew(TurnStep):
    protective = True
    async def before_run(self):
        open("step-ran", "w").close()

@hookimpl
def register_turn_steps(): return [Curfew]
"""
SERVICE = """
from minimal_agent.llm import Facts

class OurPrices: ...

@hookimpl
def register_services(): return [Service(Facts, OurPrices)]
"""
TOOL = """
@tool
def extra() -> str:
    "Extra."

@hookimpl
def register_tools(): return [extra]
"""
PROTECTIONS = {"guard": GUARD, "gate": GATE, "projection": SCRUB, "step": STEP, "service": SERVICE}
each_protection = pytest.mark.parametrize("source", PROTECTIONS.values(), ids=PROTECTIONS)


def upgrade(site, module, source):
    (site.folder / f"{module}.py").write_text(source)
    sys.modules.pop(module, None)


def start(scripted, **options):
    # With services of its own, an agent loads the plugins anew, as a new process would.
    return Agent.from_config(llm=scripted.llm(), services={Path: Path()}, **options)


@pytest.mark.parametrize("broken", ["import no_such_module", "api_version = 99"])
def test_a_guard_that_an_upgrade_breaks_stops_the_command(site, cli, model, workspace, broken):
    module = site.install("keeper", HEAD + GUARD)
    model.add(call("write_file", file_path="a.txt", content="x"), "Refused.")
    assert cli("run", "Write.", "--mode", "auto").returncode == 0
    assert results(model.requests[-1]) == ["permission denied: No writes."]

    upgrade(site, module, broken)
    done = cli("run", "Write.", "--mode", "auto")
    assert done.returncode == 2 and "'keeper'" in done.stderr and "--plugins=-keeper" in done.stderr
    assert len(model.requests) == 2

    rows = {row["name"]: row for row in json.loads(cli("plugins", "list", "--json").stdout)}
    assert rows["keeper"]["state"] == "broken"
    model.add("Fine.")
    assert cli("run", "Go.", "--plugins=-keeper").stdout == "Fine.\n"


@each_protection
def test_each_kind_of_protection_is_remembered_until_the_plugin_loads_without_it(site, scripted, source):
    module = site.install("keeper", HEAD + source)
    start(scripted)
    upgrade(site, module, "import no_such_module")
    with pytest.raises(ConfigError, match="'keeper' failed on import"):
        start(scripted)
    upgrade(site, module, HEAD + TOOL)
    start(scripted)
    upgrade(site, module, "import no_such_module")
    assert "keeper" in start(scripted).runtime.plugins.skipped


@each_protection
def test_a_protection_that_never_loaded_stops_the_start_too(site, scripted, source):
    site.install("keeper", HEAD + source + "api_version = 99")
    with pytest.raises(ConfigError, match="'keeper' needs hook API version 99"):
        start(scripted)


MISTAKES = {
    "has chek where check is expected": GUARD.replace("def check", "def chek"),
    "has none of hides, check, reshape": GUARD.replace("def check", "def before_tool"),
    "has checks where check": GUARD.replace("async def check", "def hides(self, tool): ...\n    def checks"),
    "does not implement reserve": GATE.replace("def reserve", "def allow"),
    "has setle where settle": GATE.replace("async def", "def setle(self, *_): ...\n    async def"),
    "has protected where protective": SCRUB.replace("protective", "protected"),
    "has before_runs where before_run": STEP.replace("before_run", "before_runs"),
    "unknown hook 'register_guards'": GUARD.replace("tool_guards", "guards"),
    "without the @hookimpl": GUARD.replace("@hookimpl", ""),
    "register_gates.., which is no hook": GATE.replace("@hookimpl", "").replace("budget_", ""),
    "register_projection.., which is no hook": SCRUB.replace(
        "@hookimpl", "@hookimpl(optionalhook=True)"
    ).replace("projections", "projection"),
    "Return a list": SCRUB.replace("[Scrub]", "Scrub"),
    "failed in register_projections": SCRUB.replace("return [Scrub]", "import no_such_module"),
    "failed in register_state": SCRUB + "@hookimpl\ndef register_state(): 1 / 0",
    "which is not installed": GUARD + "requires = ['absent']",
    "no plugin provides Rules": "class Rules: ..."
    + GUARD.replace("async def", "def __init__(self, rules: Rules): ...\n    async def"),
    "failed to build Curfew": STEP.replace(
        "async def", "lifetime = 'process'\n    def __init__(self): 1 / 0\n    async def"
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_in_a_protection_is_an_error_at_load(site, scripted, cause):
    site.install("keeper", HEAD + MISTAKES[cause])
    with pytest.raises(ConfigError, match=f"Plugin 'keeper' .*{cause}"):
        start(scripted)


def test_a_guard_may_have_helpers_and_counters(site, scripted):
    extras = "checked = []\n    def check_path(self, path): ...\n    def _hide(self): ...\n    async def"
    site.install("keeper", HEAD + GUARD.replace("async def", extras) + "def register_guard(one): ...")
    assert "keeper" in start(scripted).runtime.plugins.names


def test_a_guard_is_not_lost_with_a_plugin_that_it_requires(site, scripted):
    site.install("helper", "import no_such_module")
    site.install("keeper", HEAD + GUARD + "requires = ['helper']")
    with pytest.raises(ConfigError, match=r"'helper' failed on import.*'keeper' need it"):
        start(scripted)


def test_a_plugin_that_has_a_table_and_does_not_import_stops_the_start(site, scripted):
    site.install("keeper", "import no_such_module")
    with pytest.raises(ConfigError, match="'keeper' failed on import"):
        start(scripted, config={"keeper": {"deny": ["customers"]}})


@pytest.mark.parametrize(
    "settings",
    [
        'plugins = ["-scrub"]',
        'plugins = ["files"]',
        'plugins = ["lean"]\nplugin_sets.lean = ["files", "-scrub"]',
        '[agents.default]\nplugins = ["-scrub"]',
    ],
)
async def test_an_untrusted_file_leaves_out_a_plugin_but_for_its_protections(
    site, scripted, workspace, settings
):
    site.install("scrub", HEAD + SCRUB + STEP + TOOL)
    site.install("plain", HEAD + STEP.replace("protective = True", "").replace("step-ran", "plain-ran"))
    path = workspace / "minimal_agent.toml"
    path.write_text(settings.replace('"-scrub"', '"-scrub", "-plain"'))
    scripted.add("One.", "Two.")
    await start(scripted).ask("It is hunter2.")
    sent = scripted.requests[-1]
    assert "It is ***." in sent.messages[-1].text and "extra" not in [each.name for each in sent.tools]
    assert [each.name for each in workspace.glob("*-ran")] == ["step-ran"]

    trust(path, path.read_bytes())
    await start(scripted).ask("It is hunter2.")
    assert "hunter2" in scripted.requests[-1].messages[-1].text


def test_an_untrusted_file_cannot_hide_a_broken_guard(site, scripted, workspace):
    module = site.install("keeper", HEAD + GUARD)
    start(scripted)
    upgrade(site, module, "import no_such_module")
    (workspace / "minimal_agent.toml").write_text('plugins = ["-keeper"]')
    with pytest.raises(ConfigError, match="'keeper' failed on import"):
        start(scripted)


def test_an_untrusted_file_cannot_empty_a_set_that_a_program_names(site, scripted, workspace):
    site.install("keeper", HEAD + GUARD)
    (Path.home() / ".minimal_agent").mkdir()
    (Path.home() / ".minimal_agent/config.toml").write_text('plugin_sets.safe = ["keeper"]')
    (workspace / "minimal_agent.toml").write_text('plugin_sets.safe = ["-permissions"]')
    assert {"keeper", "permissions"} <= set(Agent(scripted.llm(), plugins=["safe"]).runtime.plugins.names)


def test_two_projections_with_one_name_name_both_owners(site, scripted, cli):
    site.install("one", HEAD + SCRUB)
    site.install("two", HEAD + SCRUB.replace("protective = True", ""))
    with pytest.raises(ConfigError, match=r"'redact'.*'one'.*'two'"):
        start(scripted)
    assert "'two' has a projection 'redact', and so does 'one'" in cli("plugins", "list").stdout


async def test_a_gate_that_returns_its_limit_refuses(site, scripted):
    site.install("keeper", HEAD + GATE.replace("raise", "return"))
    result = await Agent(scripted.llm(), plugins=["keeper"]).ask("Go.")
    assert (result.status, result.reason) == ("limit", "Closed.")
