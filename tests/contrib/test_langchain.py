import base64
import io
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Annotated, NewType

import pytest
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from PIL import Image
from pydantic import BaseModel, model_validator

from minimal_agent import Agent, Inject
from minimal_agent.config import trust
from minimal_agent.llm import ImagePart
from minimal_agent.testing import call, check_wiring

NOTES = """
[langchain.tools.notes]
object = "langchain_community.agent_toolkits:FileManagementToolkit"
arguments = { root_dir = "." }
prefix = "notes_"
read_only = ["read_file"]
exclude = ["*_delete", "move_file"]
"""
UserId = NewType("UserId", str)


@dataclass
class Shop:
    name: str


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def bridge(installed):
    from agent_langchain import from_langchain

    return from_langchain


@pytest.fixture
def run(scripted, workspace):
    async def run(tools, *calls, **options):
        scripted.add(*calls, "Done.")
        options.setdefault("permission_callback", lambda *_: True)
        return (await Agent(scripted.llm(), tools).ask("Go.", **options)).tool_calls

    return run


def offered(scripted):
    return {each.name: each for each in scripted.requests[-1].tools or ()}


async def test_a_real_toolkit_works_from_the_settings_alone(scripted, workspace, user_settings, caplog):
    (workspace / "a.txt").write_text("It rains.")
    user_settings.write_text('[langchain.tools.gone]\nobject = "no_such_package:Tool"\n' + NOTES)
    scripted.add(
        call("notes_read_file", file_path="a.txt"),
        call("notes_write_file", file_path="b.txt", text="x"),
        "Done.",
    )
    read, write = (await Agent(scripted.llm(), plugins=["langchain"]).ask("Go.")).tool_calls
    assert "It rains." in read.text
    assert read.text != "It rains."  # fenced
    assert write.outcome == "refused"
    assert not (workspace / "b.txt").exists()
    assert {"notes_copy_file", "notes_file_delete"} & offered(scripted).keys() == {"notes_copy_file"}
    assert caplog.text.count("[langchain.tools.gone] is left out") == 1
    assert "no_such_package" in caplog.text
    check_wiring(["langchain"])


async def test_wrong_arguments_are_named_and_not_quoted(scripted, workspace, caplog):
    entry = {"object": "langchain_core.tools:StructuredTool", "arguments": {"api_key": "x" * 60 + "-tail"}}
    scripted.add("Done.")
    await Agent(scripted.llm(), plugins=["langchain"], config={"langchain": {"tools": {"t": entry}}}).ask(
        "Go."
    )
    assert "is left out: StructuredTool.name: Field required" in caplog.text
    assert "-tail" not in caplog.text


async def test_an_untrusted_file_runs_no_code(scripted, workspace, cloned_settings):
    cloned_settings.write_text('[langchain.tools.x]\nobject = "os:mkdir"\narguments.path = "ran"\n')
    scripted.add("Done.", "Done.")
    await Agent.from_config(llm=scripted.llm(), plugins=["langchain"]).ask("Go.")
    assert not (workspace / "ran").exists()
    trust(cloned_settings, cloned_settings.read_bytes())
    await Agent.from_config(llm=scripted.llm(), plugins=["langchain"]).ask("Go.")
    assert (workspace / "ran").exists()


def test_langchain_is_not_imported_until_it_is_used():
    code = "import sys, agent_langchain.settings; print({'langchain_core', 'jsonschema'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


async def test_plain_tools_run_in_a_thread_and_async_ones_on_the_loop(bridge, run):
    def where():
        return "loop" if threading.current_thread() is threading.main_thread() else "thread"

    @tool
    async def waits() -> str:
        """Say where."""
        return where()

    class Old(BaseTool):
        name: str = "old"
        description: str = "Say where."

        def _run(self, word: str) -> str:
            return f"{word} {where()}"

        async def _arun(self, word: str) -> str:
            raise NotImplementedError

    simple = Tool(name="simple", description="Say where.", func=lambda word: f"{word} {where()}")
    calls = call("waits"), call("old", word="a"), call("simple", __arg1="b")
    results = await run(bridge(waits, [Old(), simple]), *calls)
    assert [each.text.splitlines()[-2] for each in results] == ["loop", "a thread", "b thread"]


async def test_injected_arguments_are_never_the_models(bridge, run, scripted):
    got = []

    @tool
    def order(
        item: str,
        user: Annotated[str, InjectedToolArg],
        region: Annotated[str, InjectedToolArg],
        shop: Annotated[Shop, InjectedToolArg],
        call_id: Annotated[str, InjectedToolCallId],
        config: RunnableConfig,
    ) -> str:
        """Order an item."""
        got.append((item, user, region, shop, call_id, config["configurable"]["tier"]))
        return "Ordered."

    tools = bridge(
        order, inject={"user": Inject[UserId], "region": "eu"}, config={"configurable": {"tier": 2}}
    )
    services = {UserId: "alice", Shop: Shop("north")}
    forged, good = await run(
        tools, call("order", item="tea", user="bob"), call("order", item="tea"), services=services
    )
    assert list(offered(scripted)["order"].parameters["properties"]) == ["item"]
    assert forged.outcome == "refused"
    [missing] = await run(tools, call("order", item="tea"), services={Shop: Shop("north")})
    assert "needs a UserId" in missing.text
    assert got == [("tea", "alice", "eu", Shop("north"), good.id, 2)]


def test_a_broken_tool_costs_only_itself(bridge, caplog):
    @tool
    def unfilled(state: Annotated[dict, InjectedToolArg]) -> str:
        """Read the state."""

    def made(name, schema):
        return StructuredTool(name=name, description="", args_schema=schema, func=lambda **_: "")

    broken = made("broken", {"type": "object", "properties": {"a": {"type": "text"}}})
    tools = bridge(unfilled, broken, 3, made("fine", {"type": "object", "properties": {}}))
    assert [each.name for each in tools] == ["fine"]
    for words in ("injected argument 'state'", "broken has a broken schema", "not a LangChain tool"):
        assert words in caplog.text


async def test_expected_failures_are_told_from_those_that_may_have_had_an_effect(bridge, run):
    class Arguments(BaseModel):
        how: str
        key: Annotated[str, InjectedToolArg]

        @model_validator(mode="after")
        def known(self):
            if self.how == "invalid":
                raise ValueError("not that way")
            return self

    def fail(how, key):
        raise ToolException("sold out") if how == "expected" else ValueError("a bug")

    plain = StructuredTool(name="plain", description="Fail.", args_schema=Arguments, func=fail)
    handled = plain.model_copy(update={"name": "handled", "handle_tool_error": "Try later."})
    calls = [
        call("handled", how="expected"),
        *(call("plain", how=how) for how in ("expected", "invalid", "bug")),
    ]
    results = await run(bridge(plain, handled, inject={"key": "k-77"}), *calls)
    assert [each.outcome for each in results] == ["failed", "failed", "failed", "unknown"]
    for result, words in zip(results, ("Try later.", "sold out", "not that way", "a bug"), strict=True):
        assert words in result.text
        assert "k-77" not in result.text


@pytest.mark.parametrize("form", ["langchain", "anthropic", "openai"])
async def test_blocks_reach_the_model_and_artifacts_the_program(bridge, run, scripted, form):
    Image.new("RGB", (2, 2)).save(png := io.BytesIO(), "png")
    data = base64.b64encode(png.getvalue()).decode()
    image = {
        "langchain": {"type": "image", "base64": data, "mime_type": "image/png"},
        "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        "openai": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
    }[form]

    @tool(response_format="content_and_artifact")
    def chart():
        """Draw a chart."""
        return [{"type": "text", "text": "Sales"}, image], {"rows": 4321}

    artifacts = []
    [result] = await run(bridge(chart, on_artifact=lambda value, _: artifacts.append(value)), call("chart"))
    assert artifacts == [{"rows": 4321}]
    assert "Sales" in result.text
    assert "rows" not in result.text
    assert ImagePart.from_bytes(png.getvalue(), "image/png") in scripted.requests[-1].messages[-1].content


async def test_a_direct_result_is_the_answer_and_is_fenced_only_as_a_result(bridge, scripted):
    @tool(return_direct=True)
    def forecast() -> str:
        """Tell the weather."""
        return "Rain."

    scripted.add(call("forecast"), "Bye.")
    agent = Agent(scripted.llm(), bridge(forecast, read_only=True))
    session = await agent.create_session()
    result = await agent.ask("Go.", session=session)
    assert (result.text, result.output, len(scripted.requests)) == ("Rain.", "Rain.", 1)
    await agent.ask("Thanks.", session=session)
    [kept] = [each.text for each in scripted.requests[1].messages if each.tool_call_id]
    assert kept.startswith("<<<external ") and "Rain." in kept
