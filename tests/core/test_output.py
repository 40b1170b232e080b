import datetime
import enum
import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel
from typing_extensions import TypedDict

from minimal_agent import LLM, Agent, ConfigError, Finish, Inject, Message, Middleware, Retry, Role, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import BadRequestError, OutputValidationError
from minimal_agent.testing import Call, Raw, Reply, ScriptedModel, call
from minimal_agent_plugins.replay.api import replay
from tests.support import add, results


class Tide(BaseModel):
    metres: int


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: datetime.date


class Boxed(BaseModel):
    value: int


@dataclass
class Point:
    x: int


class Row(TypedDict):
    key: str


class Mood(enum.Enum):
    CALM = "calm"


class Socket:
    pass


TYPES = [
    (Tide, {"metres": 3}, Tide(metres=3)),
    (Tree, {"name": "a", "children": [{"name": "b"}]}, Tree(name="a", children=[Tree(name="b")])),
    (Strict, {"day": "2020-02-29"}, Strict(day=datetime.date(2020, 2, 29))),
    (Boxed, {"value": 1}, Boxed(value=1)),
    (Point, {"x": 1}, Point(1)),
    (Row, {"key": "k"}, {"key": "k"}),
    (list[Tree], [{"name": "a"}], [Tree(name="a")]),
    (list[int], [], []),
    (Tide | Point, {"x": 2}, Point(2)),
    (Tide | None, None, None),
    (dict[str, int], {"value": 1}, {"value": 1}),
    (tuple[int, str], [1, "a"], (1, "a")),
    (Literal["yes", "no"], "no", "no"),
    (Mood, "calm", Mood.CALM),
    (bool, False, False),
    (Annotated[int, Field(ge=0)], 0, 0),
    (RootModel[list[int]], [1], RootModel[list[int]]([1])),
]


def offered(request):
    return {each["function"]["name"]: each["function"]["parameters"] for each in request.get("tools", ())}


@pytest.mark.parametrize(("kind", "data", "value"), TYPES, ids=lambda each: str(each)[:30])
async def test_any_type_comes_back_by_the_tool_in_the_format_or_as_bare_json(kind, data, value):
    def fitted(schema):
        assert schema["type"] == "object"
        return {"value": data} if list(schema["properties"]) == ["value"] and kind is not Boxed else data

    def by_tool(request):
        return Call("final_result", fitted(request.tools[-1].parameters))

    def in_format(request):
        return json.dumps(fitted(request.options["response_format"]["json_schema"]["schema"]))

    for step, tools in [(by_tool, [add]), (in_format, []), (json.dumps(data), [add])]:
        result = await Agent(ScriptedModel([step]).llm(), tools).ask("Go.", output=kind)
        assert (result.status, result.output, type(result.output)) == ("completed", value, type(value))


@pytest.mark.parametrize(
    ("kind", "step", "value"),
    [
        (Literal["yes", "no"], " no\n", "no"),
        (Literal["1", "2"], "2", "2"),
        (Tide | str, "No gauge here.", "No gauge here."),
        (str, '{"value": 1}', '{"value": 1}'),
        (list[int], "```json\n[1]\n```", [1]),
        (Tide | str, "Half an emoji: \ud83d", "Half an emoji: ?"),
        (list[int], call("final_result", value="[1, 2]"), [1, 2]),
    ],
)
async def test_near_misses_are_understood(kind, step, value):
    assert (await Agent(ScriptedModel([step]).llm(), [add]).ask("Go.", output=kind)).output == value


async def test_a_call_written_as_text_is_no_answer_unless_the_type_describes_calls():
    class Lenient(BaseModel):
        total: int = 0

    class Plan(BaseModel):
        name: str
        arguments: dict[str, int]

    written = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
    agent = Agent(ScriptedModel([written, '{"total": 3}', written]).llm(), [add])
    assert (await agent.ask("Go.", output=Lenient)).output.total == 3
    assert (await agent.ask("Go.", output=Plan)).output.name == "add"


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"output": Socket}, "Socket cannot be asked of a model"),
        ({"output": list[Socket]}, "dataclasses"),
        ({"output": [Tide, Point]}, r"Cat \| Dog"),
        ({"output": {"type": "object"}}, "takes a type"),
        ({"output": Tide(metres=1)}, "output="),
        ({"output": list["Missing"]}, "Missing"),  # noqa: F821
        ({"validate": True}, "takes a function"),
        ({"output_retries": -1}, "0 or more"),
    ],
)
async def test_a_mistake_fails_before_a_session_is_made(arguments, says):
    agent = Agent(ScriptedModel().llm())
    with pytest.raises(ConfigError, match=says):
        await agent.ask("Go.", **arguments)
    assert agent.session_manager.list_sessions() == []


@pytest.mark.parametrize("tools", [[], [add]])
async def test_the_schema_binds_only_its_own_task(model, tools):
    model.add(call("final_result", metres=3) if tools else '{"metres": 3}', "You are welcome.")
    agent = Agent(model.llm(), tools)
    first = await agent.ask("How high?", output=Tide)
    second = await agent.ask("Thanks.", session=first.session_id)
    assert (first.text, second.output) == ('{"metres": 3}', "You are welcome.")
    asked, later = model.requests
    assert "metres" in json.dumps(offered(asked) if tools else asked["messages"][0])
    assert "metres" not in json.dumps(asked["messages"][1:])
    assert "response_format" not in later
    assert "final_result" not in json.dumps([later.get("tools"), later["messages"][0]])
    assert [each["role"] for each in later["messages"][-2:]] == ["assistant", "user"]
    session = await agent.load_session(first.session_id)
    assert session.meta.title == "How high?"
    assert verify_session(session).problems == []
    assert (await replay(agent, session)).matched == 2


@pytest.mark.parametrize(
    ("backend", "name", "kind", "support"),
    [
        ("openai", "gpt-5", Tree, "with_tools"),
        ("azure", "gpt-4o", Tide, "with_tools"),
        ("openai", "gpt-oss-20b", Tide, "without_tools"),
        ("vllm", "gpt-5", Tide, "without_tools"),
        ("localhost", "any", Tide, "without_tools"),
        ("deepseek", "deepseek-chat", Tide, "never"),
        ("anthropic", "claude-sonnet-4-5", Tide, "with_tools"),
        ("anthropic", "claude-sonnet-4-20250514", Tide, "never"),
        ("anthropic", "claude-sonnet-4-5", Tree, "never"),
        ("anthropic", "claude-sonnet-4-5", RootModel[dict[str, int]], "never"),
        ("anthropic", "claude-sonnet-4-5", RootModel[list[Any]], "never"),
    ],
)
def test_a_connection_says_where_a_schema_works(backend, name, kind, support):
    llm = LLM(name, backend=backend, api_key="key", base_url="http://127.0.0.1:9/v1")
    assert llm.connection.schema_support(kind.model_json_schema()) == support


def gpt(model, **options):
    return model.llm("gpt-4o", backend="openai", api_key="key", **options)


async def test_the_native_mode_goes_beside_tools_unless_a_fallback_cannot_take_it(model):
    model.add(call("add", a=1, b=2), '{"metres": 3}', call("final_result", metres=4))
    assert (await Agent(gpt(model), [add]).ask("Go.", output=Tide)).output.metres == 3
    assert (
        await Agent(gpt(model, fallbacks=[model.llm()]), [add]).ask("Go.", output=Tide)
    ).output.metres == 4
    shapes = [(list(offered(each)), "response_format" in each) for each in model.requests]
    assert shapes == [(["add"], True), (["add"], True), (["add", "final_result"], False)]


async def test_a_server_that_refuses_the_format_gets_the_tool(model):
    def refusal(message):
        return Raw(json.dumps({"error": {"message": message}}).encode(), status=400)

    model.add(refusal("This response_format type is unavailable now"), call("final_result", metres=3))
    agent = Agent(model.llm())
    result = await agent.ask("Go.", output=Tide)
    assert (result.output.metres, "response_format" in model.requests[1]) == (3, False)
    assert (await replay(agent, await agent.load_session(result.session_id))).matched == 2
    model.add(refusal("Bad schema"), refusal("Bad schema"), refusal("Something else"))
    for says in ("Bad schema", "Something else"):
        with pytest.raises(BadRequestError, match=says):
            await agent.ask("Go.", output=Tide)


async def test_a_model_that_keeps_to_words_is_last_asked_with_the_format_alone(model):
    model.add("Three.", "Three, I said.", '{"metres": 3}')
    agent = Agent(model.llm(), [add])
    result = await agent.ask("Go.", output=Tide)
    shapes = [(bool(offered(each)), "response_format" in each) for each in model.requests]
    assert (result.output.metres, shapes) == (3, [(True, False), (True, False), (False, True)])
    assert (await replay(agent, await agent.load_session(result.session_id))).matched == 3


@dataclass
class Limit:
    metres: int


async def test_validators_take_services_send_answers_back_and_change_the_value(model):
    async def within(tide: Tide, *, limit: Inject[Limit]) -> None:
        if tide.metres > limit.metres:
            raise Retry(f"At most {limit.metres}.")

    model.add(call("final_result", metres="x"), call("final_result", metres=9), '{"metres": 3}')
    checks = [within, lambda tide: Tide(metres=tide.metres * 2)]
    agent = Agent(model.llm(), [add])
    with pytest.raises(ConfigError, match="Limit"):
        await agent.ask("Go.", output=Tide, validate=checks)
    result = await agent.ask("Go.", output=Tide, validate=checks, services={Limit: Limit(5)})
    assert (result.output.metres, result.usage.total_tokens) == (6, 45)
    misfit, refused = results(model.requests[2])
    assert "metres" in misfit
    assert "At most 5." in refused


async def test_a_validator_of_text_may_give_a_verdict():
    agent = Agent(ScriptedModel(["Far too long.", "Short."]).llm())
    assert (await agent.ask("Go.", validate=lambda text: len(text) < 9)).output == "Short."


@pytest.mark.parametrize("retries", [0, 3])
@pytest.mark.parametrize("step", ['{"metres": "x"}', call("final_result", metres="x")])
async def test_a_failure_carries_its_session_usage_and_text(model, retries, step):
    model.add(*[step] * (retries + 1), "Hello.")
    agent = Agent(model.llm(), [add])
    with pytest.raises(OutputValidationError, match="does not fit Tide") as raised:
        await agent.ask("Go.", output=Tide, output_retries=retries)
    error = raised.value
    assert (error.text, error.usage.total_tokens) == ('{"metres": "x"}', 15 * (retries + 1))
    assert (await agent.ask("Hi.", session=error.session_id)).output == "Hello."


async def test_an_answer_beside_other_calls_counts_only_if_they_succeed(model):
    @tool(needs_permission=True)
    def pay() -> str:
        """Pay."""
        return "paid"

    both = Reply(calls=[call("final_result", value=True), call("pay")])
    model.add(both, both, call("final_result", value=False))
    agent = Agent(model.llm(), [pay])
    assert (await agent.ask("Paid?", output=bool, permission_callback=lambda *_: True)).output is True
    assert (await agent.ask("Paid?", output=bool, permission_callback=lambda *_: False)).output is False


async def test_the_output_tool_is_no_tool_to_middleware_and_takes_no_tools_name(model):
    seen = []

    class Watch(Middleware):
        async def wrap_tool(self, call, call_next):
            seen.append(call.name)
            return await call_next(call)

    @tool
    def final_result() -> str:
        """Look up the match's score."""
        return "3-0"

    model.add(call("final_result"), call("final_result_", metres=3))
    result = await Agent(model.llm(), [final_result], middleware=[Watch()]).ask("Go.", output=Tide)
    assert (result.output.metres, seen) == (3, ["final_result"])


async def test_the_value_of_a_tool_that_finishes_has_the_type_too(model):
    @tool
    def stop(metres: str) -> Finish:
        """Stop."""
        return Finish({"metres": metres})

    model.add(call("stop", metres="9"), call("stop", metres="3"), call("stop", metres="x"))
    agent = Agent(model.llm(), [stop])
    assert (await agent.ask("Go.", output=Tide, validate=lambda tide: tide.metres < 5)).output == Tide(
        metres=3
    )
    with pytest.raises(OutputValidationError, match="A tool ended the run"):
        await agent.ask("Go.", output=Tide)


class Review(BaseModel):
    problems: list[str] = []


GPL = '{"problems": ["GPL"]}'


@pytest.mark.parametrize(
    ("kind", "wrong", "right"),
    [
        (Review, '{"issues": ["GPL"]}', GPL),
        (Review, '{"value": {"issues": ["GPL"]}}', f'{{"value": {GPL}}}'),
        (Review | None, '{"value": {"problems": 3}}', GPL),
        (list[Review], '[{"issues": ["GPL"]}]', f"[{GPL}]"),
        (Review, "It would be wrong to answer\n```json\n{}\n```", GPL),
        (Review, "```json\n{}\n```\nThat would be wrong.", GPL),
        (Review, Reply(calls=[call("final_result"), call("final_result", problems=["GPL"])]), GPL),
    ],
)
async def test_a_doubtful_answer_is_sent_back(kind, wrong, right):
    model = ScriptedModel([wrong, right])
    result = await Agent(model.llm(), [add]).ask("Go.", output=kind)
    assert result.output in (Review(problems=["GPL"]), [Review(problems=["GPL"])])
    model.assert_done()


async def test_a_direct_call_takes_no_object_of_unknown_keys_either():
    llm = ScriptedModel(lambda _: '{"issues": ["GPL"]}').llm()
    with pytest.raises(OutputValidationError, match="none of the fields"):
        await llm.generate_structured([Message(role=Role.USER, content="Go.")], schema=Review)


async def test_a_decimal_keeps_its_digits():
    digits = "12345678901234567.891"
    model = ScriptedModel([f'{{"value": {digits}}}', call("final_result", value=digits)])
    for _ in range(2):
        assert (await Agent(model.llm(), [add]).ask("Go.", output=Decimal)).output == Decimal(digits)
    assert model.requests[0].tools[-1].parameters["properties"]["value"]["type"] == "string"


@pytest.mark.parametrize(
    ("kind", "answer", "returned"),
    [
        (Tide, '{"metres": 3}', "Too high."),
        (Tide, '{"metres": 3}', {"metres": 3}),
        (list[int], "[1]", ["1"]),
        (str, "Hi.", 3),
        (bool, "false", False),
    ],
)
async def test_a_validator_cannot_return_what_is_no_output(kind, answer, returned):
    with pytest.raises(TypeError, match="raise Retry"):
        await Agent(ScriptedModel([answer]).llm()).ask("Go.", output=kind, validate=lambda _: returned)


async def test_a_verdict_never_replaces_a_bool():
    agent = Agent(ScriptedModel(["true", "false"]).llm())
    assert (await agent.ask("Go.", output=bool, validate=lambda said: not said)).output is False


async def test_a_validators_missing_service_stores_no_message():
    def within(text, limit: Limit):
        pass

    agent = Agent(ScriptedModel().llm())
    session = await agent.create_session()
    with pytest.raises(ConfigError, match="Limit"):
        await agent.ask("Go.", session=session, validate=within)
    assert not session.view.transcript


KILLED = """
import asyncio, os, sys
from minimal_agent import Agent, tool
from minimal_agent.testing import Reply, ScriptedModel, call

def die(*_):
    os.kill(os.getpid(), 9)

@tool(idempotent=True)
def note() -> str:
    "Note."
    die()

steps = {
    "text": ["[1]"],
    "call": [call("final_result", value=[1])],
    "beside": [Reply(calls=[call("final_result", value=[1]), call("note")])],
    "retry": ["no", die],
}[sys.argv[1]]
check = (lambda value: value * 2) if sys.argv[1] == "beside" else (lambda value: die())
asyncio.run(Agent(ScriptedModel(steps).llm(), [note]).ask("Go.", output=list[int], validate=check))
"""


async def killed_at(point, *steps):
    @tool(idempotent=True)
    def note() -> str:
        """Note."""
        return "noted"

    assert subprocess.run([sys.executable, "-c", KILLED, point]).returncode == -signal.SIGKILL
    agent = Agent(ScriptedModel(steps).llm(), [note])
    (meta,) = agent.session_manager.list_sessions()
    return agent, meta.session_id


@pytest.mark.parametrize("point", ["text", "call", "beside"])
async def test_a_stored_answer_is_taken_after_a_kill_with_no_new_call(point):
    agent, id = await killed_at(point)
    result = await agent.ask(None, session=id, output=list[int], validate=lambda value: value * 2)
    assert (result.status, result.output) == ("completed", [1, 1])
    session = await agent.load_session(id)
    assert session.view.transcript[-1].role is Role.ASSISTANT
    assert verify_session(session).problems == []


@pytest.mark.parametrize("point", ["text", "beside"])
async def test_after_a_kill_it_refuses_to_go_on_unchecked_and_loses_nothing(point):
    agent, id = await killed_at(point)
    with pytest.raises(ConfigError, match=r"began with output=list\[int\], validate=\.\.\., which"):
        await agent.ask(None, session=id)
    with pytest.raises(ConfigError, match=r"began with validate="):
        await agent.ask(None, session=id, output=list[int])
    assert (await agent.ask(None, session=id, output=list[int], validate=[])).output == [1]


async def test_a_kill_gives_no_new_retries():
    agent, id = await killed_at("retry", "no")
    with pytest.raises(OutputValidationError, match="attempt 2"):
        await agent.ask(None, session=id, output=list[int], validate=[], output_retries=1)


@pytest.mark.parametrize("name", ["with-tools", "without-tools"])
async def test_a_typed_run_that_version_0_1_stored_replays(name):
    @tool
    def gauge() -> int:
        """Read the gauge."""
        return 3

    tools = [gauge] if name == "with-tools" else []
    agent = Agent(ScriptedModel().llm(), tools, prompt="Be brief.", context_sources=[], enable_skills=False)
    report = await replay(agent, Path(__file__).parents[1] / "plugins/replay/released" / f"typed-{name}")
    assert (report.ok, report.matched) == (True, 2), str(report)
