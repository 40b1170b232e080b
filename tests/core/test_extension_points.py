import sys

import pytest

from minimal_agent import Agent, ConfigError, Message, Role, reconstruct_call, tool
from minimal_agent.audit import read_call_records
from minimal_agent.testing import call
from tests.support import results

HEADER = """
import asyncio
from pydantic import BaseModel
from minimal_agent import BaseTool, Message, Role, SessionView, hookimpl, tool
from minimal_agent.bus import RunEnded, ToolEnded
from minimal_agent.llm import LimitReached
from minimal_agent.session import State
seen = []
"""


@pytest.fixture
def plugin(site):
    def install(source, name="demo"):
        from textwrap import dedent

        module = site.install(name, HEADER + dedent(source))
        return lambda: sys.modules[module].seen

    return install


async def test_a_plugins_tool_gets_its_settings_and_only_when_selected(model, plugin, workspace):
    plugin('''
        class DemoConfig(BaseModel):
            greeting: str = "Hello"

        @tool
        def greet(name: str, *, config: DemoConfig) -> str:
            """Greet."""
            return f"{config.greeting}, {name}"

        @hookimpl
        def register_tools():
            return [greet]
    ''')
    (workspace / "minimal_agent.toml").write_text('[demo]\ngreeting = "Ahoy"\n')
    assert Agent(model.llm(), []).tools == []
    assert not any(name.startswith("demo_") for name in sys.modules)
    model.add(call("greet", name="you"), "ok")
    await Agent(model.llm(), [], plugins=["demo"]).ask("go")
    assert list(model.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["name"]
    assert results(model.requests[1]) == ["Ahoy, you"]


async def test_a_plugins_context_source_reaches_the_prompt(model, plugin):
    plugin("""
        class Where:
            name = "where"
            def __init__(self, session: SessionView):
                self.id = session.id
            async def gather(self, session):
                return f"in {self.id}"

        @hookimpl
        def register_context_sources():
            return [Where]
    """)
    model.add("ok")
    result = await Agent(model.llm(), plugins=["demo"]).ask("go")
    assert (
        f'<context name="where">\nin {result.session_id}\n</context>'
        in model.requests[0]["messages"][0]["content"]
    )


async def test_a_plugins_projection_shapes_the_request_and_not_the_transcript(model, plugin):
    plugin("""
        class Shout:
            name = "shout"
            async def project(self, messages):
                return [m.model_copy(update={"content": m.text.upper()}) for m in messages]

        @hookimpl
        def register_projections():
            return [Shout]
    """)
    model.add("ok")
    agent = Agent(model.llm(), prompt="quiet", plugins=["demo"])
    session = await agent.create_session()
    await agent.ask("go", session=session)
    assert [m["content"] for m in model.requests[0]["messages"]] == ["quiet", "GO"]
    assert session.context.store.messages[0].text == "go"
    assert reconstruct_call(session, read_call_records(session)[0]["call_id"]).body == model.bodies[0]
    with pytest.raises(ConfigError, match="Did you mean 'shout'"):
        await Agent(model.llm(), plugins=["demo"], config={"projections": ["shuot"]}).ask("go")


async def test_a_plugins_gate_sees_side_calls_caps_output_and_refuses(model, plugin):
    seen = plugin("""
        class TwoCalls:
            async def reserve(self, call):
                if len(seen) == 2:
                    raise LimitReached("Two calls are enough.")
                call.max_output_tokens = 7
                return call.purpose
            async def settle(self, reservation, outcome):
                seen.append((reservation, outcome.usage.total_tokens))

        @hookimpl
        def register_budget_gates():
            return [TwoCalls]
    """)
    llm = model.llm()

    @tool
    async def think() -> str:
        return (await llm.generate([Message(role=Role.USER, content="aside")])).text

    model.add(call("think"), "thought")
    result = await Agent(llm, [think], plugins=["demo"]).ask("go")
    assert (result.status, result.reason, result.usage.total_tokens) == ("limit", "Two calls are enough.", 30)
    assert seen() == [("turn", 15), ("side", 15)]
    assert [request["max_tokens"] for request in model.requests] == [7, 7]


async def test_a_plugins_consumer_gets_the_events_that_it_names(model, plugin):
    seen = plugin("""
        class Watch:
            events = (ToolEnded, RunEnded)
            async def consume(self, event):
                seen.append((event.type, event.status, event.session_id))

        @hookimpl
        def register_consumers():
            return [Watch]
    """)
    model.add(call("nope"), "ok")
    result = await Agent(model.llm(), plugins=["demo"]).ask("go")
    assert seen() == [
        ("tool.end", "unknown_tool", result.session_id),
        ("run.end", "completed", result.session_id),
    ]


async def test_a_plugins_state_survives_a_restart_and_its_own_absence(model, plugin):
    plugin("""
        class Count(State):
            name = "demo.count"
            def reset(self):
                self.total = 0
            def apply(self, data):
                self.total += data["by"]

        @tool
        async def bump(*, count: Count) -> int:
            count.record(by=2)
            return count.total

        @hookimpl
        def register_state():
            return [Count]

        @hookimpl
        def register_tools():
            return [bump]
    """)
    model.add(call("bump"), "one", "without", call("bump"), "two")
    first = await Agent(model.llm(), plugins=["demo"]).ask("go")
    await Agent(model.llm()).ask("go", session=first.session_id)
    await Agent(model.llm(), plugins=["demo"]).ask("go", session=first.session_id)
    assert results(model.requests[-1]) == ["2", "4"]


async def test_components_are_entered_in_dependency_order_and_left_in_reverse(model, plugin):
    seen = plugin("""
        class Pool:
            async def __aenter__(self):
                seen.append(f"enter {type(self).__name__}")
            async def __aexit__(self, *_):
                seen.append(f"leave {type(self).__name__}")

        class Step(Pool):
            def __init__(self, pool: Pool): ...
            async def before_run(self):
                seen.append("before")
            async def after_run(self, outcome):
                seen.append(outcome.status)

        @hookimpl
        def register_services():
            return [Pool]

        @hookimpl
        def register_turn_steps():
            return [Step]
    """)
    model.add("ok")
    await Agent(model.llm(), plugins=["demo"]).ask("go")
    assert seen() == ["enter Pool", "enter Step", "before", "completed", "leave Step", "leave Pool"]
