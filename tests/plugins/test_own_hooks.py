"""Injection for the items of a plugin's own hooks, and for doctor's checks."""

import pytest

from minimal_agent import Agent, PluginError, SessionView, hookimpl, tool
from minimal_agent.plugins import Runtime, hookspec
from minimal_agent.testing import call
from minimal_agent_plugins.commands.settings.api import Finding
from minimal_agent_plugins.commands.settings.doctor import examine


class Pool:
    lifetime = "process"
    is_open = False

    async def __aenter__(self):
        self.is_open = True

    async def __aexit__(self, *_):
        self.is_open = False


class Source:
    def __init__(self, pool: Pool):
        self.pool = pool


class OfSession:
    def __init__(self, session: SessionView):
        self.session = session


class Sources:
    lifetime = "process"

    def __init__(self, runtime: Runtime):
        self.all = runtime.components("register_sources")


@tool(read_only=True)
async def look(*, sources: Sources) -> str:
    """Look."""
    return str([each.pool.is_open for each in sources.all])


class Specs:
    @hookspec
    def register_sources(self): ...


class Host:
    @hookimpl
    def register_hookspecs(self):
        return [Specs]

    @hookimpl
    def register_services(self):
        return [Pool, Sources]

    @hookimpl
    def register_tools(self):
        return [look]


class Guest:
    def __init__(self, item):
        self._item = item

    @hookimpl
    def register_sources(self):
        return [self._item]


async def test_a_class_from_a_plugins_own_hook_gets_its_entered_services(scripted):
    scripted.add(call("look"), "Done.")
    await Agent(scripted.llm(), plugins=[Host(), Guest(Source)]).ask("Look.")
    assert scripted.requests[-1].messages[-1].text == "[True]"


def test_one_that_needs_a_session_is_an_error_that_names_its_plugin(scripted):
    with pytest.raises(PluginError, match=r"'guest'.*belongs to a session"):
        Agent(scripted.llm(), plugins=[Host(), Guest(OfSession)]).runtime.components("register_sources")


async def test_doctor_enters_a_checks_services_and_one_that_fails_costs_only_its_check(site):
    source = """
        from minimal_agent import hookimpl
        from minimal_agent_plugins.commands.settings.api import Finding

        log = []

        class Pool:
            lifetime = "process"
            async def __aenter__(self): log.append(ENTERING)
            async def __aexit__(self, *_): log.append("left")

        def check(runtime, *, pool: Pool):
            return [Finding("ok", "pool", f"{log} {pool is runtime.service(Pool)}")]

        @hookimpl
        def register_services(): return [Pool]

        @hookimpl(optionalhook=True)
        def register_checks(): return [check]
    """
    broken = site.install("broken", source.replace("ENTERING", "1 / 0"))
    sound = site.install("sound", source.replace("ENTERING", "'entered'"))
    findings = await examine({})
    assert Finding("ok", "pool", "['entered'] True") in findings
    assert Finding("error", broken, "ZeroDivisionError: division by zero") in findings
    assert __import__(sound).log == ["entered", "left"]
