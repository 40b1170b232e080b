"""A run's options, turns and deadline, a model's name as a string, and asking with no event loop."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from minimal_agent import Agent, ConfigError, Role, RunTimeoutError, tool
from minimal_agent.llm import ImagePart, ImageUrl
from minimal_agent.testing import ScriptedModel, call
from minimal_agent_plugins.replay.api import assert_replays
from tests.support import add


def obedient(request):
    return call("add", a=1, b=2) if "tool_choice" in request.options else "Done."


async def test_a_runs_options_go_over_the_agents_key_by_key(model):
    model.add("One.", "Two.")
    agent = Agent(model.llm(), options={"temperature": 0, "seed": 1, "top_p": 0.5, "extra": {"top_k": 3}})
    first = await agent.ask("Hi.", options={"seed": 2, "top_p": None})
    await agent.ask("Hi.", session=first.session_id)
    sent = [[body.get(key) for key in ("temperature", "seed", "top_p", "top_k")] for body in model.requests]
    assert sent == [[0, 2, None, 3], [0, 1, 0.5, 3]]
    assert assert_replays(agent, agent.session_manager.base_dir / first.session_id).matched == 2


@pytest.mark.parametrize("choice", ["required", "add", {"type": "function", "function": {"name": "add"}}])
async def test_a_forced_tool_holds_for_the_first_reply_of_each_run(choice):
    model = ScriptedModel(obedient)
    agent = Agent(model.llm(), [add], options={"tool_choice": choice})
    first = await agent.ask("Go.")
    second = await agent.ask("Again.", session=first.session_id)
    forced = choice if choice == "required" else {"type": "function", "function": {"name": "add"}}
    assert [each.options.get("tool_choice") for each in model.requests] == [forced, None] * 2
    assert second.status == "completed"
    assert assert_replays(agent, agent.session_manager.base_dir / first.session_id).matched == 4


async def test_a_tools_image_does_not_force_it_again():
    @tool(name="add")
    def draw(a: int, b: int) -> ImagePart:
        return ImagePart(image_url=ImageUrl(url="https://example.com/sum.png"))

    result = await Agent(ScriptedModel(obedient).llm(), [draw]).ask(
        "Go.", options={"tool_choice": "required"}
    )
    assert [each.role for each in result.messages[2:]] == [Role.TOOL, Role.USER, Role.ASSISTANT]


async def test_options_about_tools_are_not_sent_without_tools():
    model = ScriptedModel(["Done."])
    await Agent(model.llm()).ask("Go.", options={"tool_choice": "auto", "parallel_tool_calls": False})
    assert model.requests[0].options == {}


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"options": {"temprature": 0}}, ConfigError, "Did you mean 'temperature'"),
        ({"options": {"max_tokens": "many"}}, ConfigError, "'max_tokens' cannot be 'many'"),
        ({"options": {"tool_choice": "ad"}}, ConfigError, "Did you mean 'add'"),
        ({"options": {"extra": {"key": object()}}}, ConfigError, "'extra' cannot be"),
        ({"options": 0.2}, ConfigError, "options is a dict"),
        ({"temperature": 0}, TypeError, "Pass options={'temperature'"),
        ({"max_turn": 1}, TypeError, "Did you mean 'max_turns'"),
        ({"output_type": int}, TypeError, "Did you mean 'output'"),
        ({"max_turns": 0}, ConfigError, "at least 1"),
        ({"timeout": 0}, ConfigError, "above 0"),
    ],
)
async def test_a_mistake_is_refused_before_any_call(arguments, kind, words):
    model = ScriptedModel(["Done."])
    with pytest.raises(kind, match=words):
        await Agent(model.llm(), [add]).ask("Go.", **arguments)
    assert not model.requests


def test_an_agent_refuses_a_misspelt_option_and_a_prompt_that_is_none_of_its_kinds():
    with pytest.raises(ConfigError, match="Did you mean 'max_tokens'"):
        Agent(ScriptedModel().llm(), options={"max_token": 5})
    with pytest.raises(ConfigError, match="text, a Path or a function"):
        Agent(ScriptedModel().llm(), prompt=["Be brief.", "Be kind."])


@pytest.mark.parametrize("turns", [1, 4])
async def test_a_run_has_its_own_turns(turns):
    model = ScriptedModel(lambda request: call("add", a=len(request.messages), b=1))
    result = await Agent(model.llm(), [add], max_turns=2).ask("Go.", max_turns=turns)
    assert (result.status, len(model.requests)) == ("max_turns", turns)


async def test_at_its_deadline_a_run_is_cancelled_and_its_session_can_go_on():
    stalls = True

    async def prompt() -> str:
        if stalls:
            await asyncio.Event().wait()
        return "Be brief."

    agent = Agent(ScriptedModel(["Done."]).llm(), prompt=prompt)
    session = await agent.create_session()
    with pytest.raises(RunTimeoutError, match=r"0\.05 s") as caught:
        await agent.ask("Go.", session=session, timeout=0.05)
    assert isinstance(caught.value, TimeoutError) and not session.running
    stalls = False
    assert (await agent.ask("Go on.", session=caught.value.session_id, timeout=60)).text == "Done."


async def test_any_error_names_its_session():
    def prompt() -> str:
        raise TimeoutError("the database")

    agent = Agent(ScriptedModel().llm(), prompt=prompt)
    with pytest.raises(TimeoutError, match="the database") as caught:
        await agent.ask("Go.", timeout=60)
    assert [meta.session_id for meta in await agent.list_sessions()] == [caught.value.session_id]


@pytest.mark.parametrize(
    ("name", "backend", "model"),
    [
        ("anthropic:claude-x", "anthropic", "claude-x"),
        ("localhost:qwen3:8b", "localhost", "qwen3:8b"),
        ("openai:ft:gpt-x:acme::1", "openai", "ft:gpt-x:acme::1"),
    ],
)
def test_a_string_names_the_backend_and_the_model(name, backend, model):
    llm = Agent(name).llm
    assert (llm.backend, llm.model) == (backend, model)


@pytest.mark.parametrize(
    ("name", "words"),
    [("gpt-x", "backend:model"), ("openai:", "backend:model"), ("antropic:x", "'anthropic'"), (None, "LLM")],
)
def test_a_string_that_does_not_is_refused(name, words):
    with pytest.raises(ConfigError, match=words):
        Agent(name)


def test_ask_sync_keeps_its_loop_and_serves_threads():
    loops = []

    async def prompt() -> str:
        loops.append(asyncio.get_running_loop())
        return "Echo."

    agent = Agent(ScriptedModel(lambda request: request.messages[-1].text).llm(), prompt=prompt)
    first = agent.ask_sync("a")
    assert len(agent.ask_sync("b", session=first.session_id).messages) == 4
    assert loops[0] is loops[1]
    with ThreadPoolExecutor(4) as pool:
        assert [each.text for each in pool.map(agent.ask_sync, "abcdefgh")] == list("abcdefgh")


def test_a_plain_tool_can_ask_another_agent():
    inner = Agent(ScriptedModel(["Inner."]).llm())

    def consult() -> str:
        return inner.ask_sync("Hi.").text

    outer = Agent(
        ScriptedModel([call("consult"), lambda request: request.messages[-1].text]).llm(), [consult]
    )
    assert outer.ask_sync("Go.").text == "Inner."


async def test_ask_sync_in_a_running_loop_says_what_to_do():
    with pytest.raises(RuntimeError, match=r"await agent\.ask"):
        Agent(ScriptedModel().llm()).ask_sync("Hi.")


SCRIPT = """
import asyncio
from minimal_agent import Agent

async def wait() -> None:
    print("waiting", flush=True)
    await asyncio.Event().wait()

agent = Agent("localhost:qwen3:8b", [wait])
try:
    agent.ask_sync("Wait.")
except KeyboardInterrupt:
    print(agent.session_manager.list_sessions()[0].status, agent.ask_sync("Hi.").output)
"""


def test_a_script_survives_ctrl_c_and_exits_cleanly(model):
    model.add(call("wait"), "Hello.")
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", SCRIPT]
    env = os.environ | model.env
    with subprocess.Popen(
        command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as script:
        assert script.stdout.readline() == "waiting\n", script.stderr.read()
        script.send_signal(signal.SIGINT)
        assert script.communicate() == ("cancelled Hello.\n", "")
