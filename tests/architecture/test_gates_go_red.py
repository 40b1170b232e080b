from importlib import import_module
from textwrap import dedent

import pytest

from minimal_agent import hookimpl
from minimal_agent._agent import kernel
from minimal_agent._engine.session.parts import SessionParts
from minimal_agent._plugins.per_session import PerSession
from minimal_agent.testing import check_wiring
from tests.architecture.test_consumer_sets import GUARDED, SHELF

PLUGIN = """
from dataclasses import dataclass
from minimal_agent import LLM, hookimpl, tool
from minimal_agent_plugins.environment.api import Environment

class Clock: ...
class Dice: ...

{body}

@hookimpl
def register_services():
    return {services}

@hookimpl
def register_turn_steps():
    return [value for name, value in globals().items() if name.startswith("Step")]
"""


def step(name, *services, reads=True):
    names = [service.lower() for service in services]
    return f"""
class Step{name}:
    def __init__(self, {", ".join(f"{n}: {s}" for n, s in zip(names, services, strict=True))}):
        {"; ".join(f"self._{n} = {n}" for n in names)}
    async def before_run(self):
        print({", ".join(f"self._{n}" for n in names) if reads else ""})
"""


@pytest.fixture
def plant(site):
    return lambda body, services="[]": import_module(
        site.install("planted", PLUGIN.format(body=dedent(body), services=services))
    )


def test_a_sound_plugin_passes(plant):
    plant(step("A", "Clock", "Dice") + step("B", "Clock"), "[Clock, Dice]")
    assert check_wiring(["planted"]) is None


def test_rule_1_a_service_with_no_consumer(plant):
    plant(step("A", "Clock"), "[Clock, Dice]")
    with pytest.raises(AssertionError, match=r"^rule 1: nothing uses the service Dice$"):
        check_wiring(["planted"])


@pytest.mark.parametrize(
    "body",
    [
        step("A", "Clock", reads=False),
        "class StepA:\n    def __init__(self, clock: Clock): ...\n    async def before_run(self): ...",
        "@dataclass\nclass StepA:\n    clock: Clock\n    async def before_run(self): ...",
    ],
)
def test_rule_1_a_parameter_that_is_never_read(plant, body):
    plant(body, "[Clock]")
    with pytest.raises(AssertionError, match=r"^rule 1: .*StepA takes 'clock' and never reads it$"):
        check_wiring(["planted"])


def test_rule_1_a_parameter_that_a_dormant_plugin_never_reads(plant):
    plant("dormant = True\n" + step("A", "Clock", reads=False), "[Clock]")
    with pytest.raises(AssertionError, match=r"^rule 1: .*StepA takes 'clock' and never reads it$"):
        check_wiring(["base", "standard", "planted"])


class Orphan:
    def __init__(self, log=None):
        self._log = log


def test_rule_1_a_kernel_service_with_no_consumer(monkeypatch):
    class Unused: ...

    services = [*kernel.register_services(), Unused]
    monkeypatch.setattr(kernel, "register_services", hookimpl(lambda: services))
    with pytest.raises(AssertionError, match=r"^rule 1: nothing uses the service Unused$"):
        check_wiring(["base", "standard"])


def test_rule_1_a_session_part_that_nothing_uses_and_that_reads_nothing(monkeypatch):
    monkeypatch.setattr(SessionParts, "orphan", PerSession(Orphan, SessionParts.log), raising=False)
    with pytest.raises(AssertionError) as error:
        check_wiring(["base", "standard"])
    assert str(error.value).splitlines() == [
        "rule 1: nothing uses the session's part 'orphan'",
        "rule 1: Orphan takes 'log' and never reads it",
    ]


def test_a_plugin_given_as_an_object_is_checked():
    class Plugin:
        @hookimpl
        def register_services(self):
            return [Orphan]

    with pytest.raises(AssertionError, match=r"^rule 1: nothing uses the service Orphan$"):
        check_wiring([Plugin()])


def test_rule_2_services_that_travel_together_until_shelved(plant):
    module = plant(step("A", "Clock", "Dice") + step("B", "Clock", "Dice"), "[Clock, Dice]")
    for shelf in ({}, {(module.Clock, module.Dice): " "}):
        with pytest.raises(AssertionError, match=r"^rule 2: Clock and Dice"):
            check_wiring(["planted"], shelf=shelf)
    check_wiring(["planted"], shelf={(module.Dice, module.Clock): "Tests replace one without the other."})


def sneak(*lines):
    return "async def sneak(llm, scope, session):\n    " + "\n    ".join(lines)


API = "from minimal_agent_plugins.environment import api"
TRESPASSES = [
    ("Environment", step("A", "Environment")),
    ("Environment", sneak(API, "await session.provide(api.Environment)")),
    ("Environment", sneak("place = Environment", "await session.provide(kind=place)")),
    ("Environment", sneak(f"{API} as a", "get = session.provide", "await get(a.Environment)")),
    ("Environment", "from minimal_agent import Inject\ndef sneak(place: 'Inject[Environment]'): ..."),
    ("Connection.send", sneak("llm.connection.send(b'', None)")),
    ("Connection.send", sneak("line = await llm.prepare()", "line.send(b'', request=None)")),
    ("Connection.send", sneak("post = llm.connection.send", "post(b'', None)")),
    ("Connection.send", sneak("getattr(llm.connection, 'send')(b'', None)")),
    ("Connection.send", sneak("line = llm.connection", "type(line).send(line, b'', None)")),
    ("LLM.raw", sneak("await llm.raw.chat.completions.create()")),
    ("LLM.raw", sneak("other = llm", "return other.connection.raw")),
    ("Writer.write", sneak("scope.writer.write(0, 'messages.jsonl', b'')")),
    ("Writer.write", sneak("pen = scope.writer", "pen.write(0, 'messages.jsonl', b'')")),
]


@pytest.mark.parametrize(("guarded", "body"), TRESPASSES)
def test_rule_3_a_guarded_service_gains_a_consumer(plant, guarded, body):
    plant(body)
    with pytest.raises(
        AssertionError, match=rf"^rule 3: planted_\w+(\.StepA)? uses {guarded}, and is not declared$"
    ):
        check_wiring(["base", "standard", "planted"], guarded=GUARDED, shelf=SHELF)


def test_rule_3_passes_a_method_of_the_same_name_that_takes_other_arguments(plant):
    plant(sneak("session.send('mail')", "scope.write(b'')"))
    check_wiring(["base", "standard", "planted"], guarded=GUARDED, shelf=SHELF)


def test_rule_3_takes_a_pattern(plant):
    module = plant(step("A", "Clock") + sneak("session.vault.open()"), "[Clock]")
    check_wiring(["planted"], guarded={r"vault\.open$": {module.__name__}})
    with pytest.raises(AssertionError, match=r"^rule 3: planted_\w+ uses vault"):
        check_wiring(["planted"], guarded={r"vault\.open$": set()})


def test_rule_4_stale_entries(plant):
    module = plant(step("A", "Clock", "Dice"), "[Clock, Dice]")
    with pytest.raises(AssertionError, match=r"^rule 4: the shelf entry for Clock and Dice is stale$"):
        check_wiring(["planted"], shelf={(module.Clock, module.Dice): "Once true."})
    with pytest.raises(AssertionError, match=r"^rule 4: gone.Step is declared for Clock"):
        check_wiring(["planted"], guarded={module.Clock: {f"{module.__name__}.StepA", "gone.Step"}})


def test_rule_4_nothing_to_check(plant):
    plant("")
    with pytest.raises(AssertionError, match=r"^rule 4: planted registered nothing"):
        check_wiring(["planted"])
