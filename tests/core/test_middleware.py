"""Middleware, starting from the three examples of the manual."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from minimal_agent import (
    Agent,
    AssembleAgain,
    ConfigError,
    Context,
    Message,
    Middleware,
    Role,
    ToolContext,
    hookimpl,
    tool,
)
from minimal_agent.audit import CallReader, Source, verify_session
from minimal_agent.llm import BudgetGate, ContextOverflowError, LimitReached, StreamChunk
from minimal_agent.testing import Raw, Reply, ScriptedModel, call, sse
from minimal_agent.tools import Deny, ToolError, ToolGuard
from minimal_agent.tools.builtin import SpawnAgents
from minimal_agent_plugins.replay.api import replay

PAGE = (Path(__file__).parents[2] / "docs" / "middleware.md").read_text()
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.partition("\n## Middleware\n")[2], re.DOTALL)[:3]
manual = {}
exec("\n".join(EXAMPLES), manual)
Cache, NoPromises, Router = manual["Cache"], manual["NoPromises"], manual["Router"]


@tool
def echo(text: str) -> str:
    """Says it back."""
    return text


def wrapping(**methods):
    return type("Wrapping", (Middleware,), {name: staticmethod(each) for name, each in methods.items()})()


def plugin(hook, *items):
    def register(self):
        return list(items)

    return type("Plugin", (), {hook: hookimpl(register)})()


def events(session, kind):
    return [each["payload"] for each in Source.of(session).records("events.jsonl") if each["type"] == kind]


def texts(session):
    return [message.text for message in session.context.get_messages() if message.role is not Role.SYSTEM]


async def ask(agent, prompt="Go.", **options):
    session = await agent.create_session()
    return session, await agent.ask(prompt, session=session, **options)


def test_each_example_is_short():
    assert max(len(example.splitlines()) for example in EXAMPLES) < 25


@pytest.mark.parametrize("stream", [False, True])
async def test_the_examples_work_together_and_every_call_is_gated_and_verifies(stream):
    reserved = []

    class Count(BudgetGate):
        async def reserve(self, planned):
            reserved.append(planned.llm.model)

    large = ScriptedModel(["A long answer."])
    small = ScriptedModel([call("echo", text="Monday"), "I guarantee it.", "On Monday."])
    agent = Agent(
        large.llm("large"),
        [echo],
        prompt="Help.",
        plugins=[plugin("register_budget_gates", Count())],
        middleware=[Router(small.llm("small")), Cache(), NoPromises()],
    )
    session, first = await ask(agent, "When?", stream=stream)
    assert first.reason is None
    assert texts(session) == ["When?", "", "Monday", "On Monday."]
    await agent.ask("Tell me more. " * 10, session=session, stream=stream)
    report = verify_session(session)
    assert report.ok and report.verified == 4
    assert reserved == [each.model for each in CallReader(Source.of(session)).calls()]
    assert reserved == ["small", "small", "small", "large"]
    responses = events(session, "call.response")
    assert first.usage.total_tokens == sum(each["usage"]["total_tokens"] for each in responses[:3]) > 0
    assert CallReader(Source.of(session)).reply(responses[1]["reply"]).text == "I guarantee it."
    assert events(session, "middleware.made_up") == []
    replayed = await replay(agent, session)
    assert replayed.ok and replayed.matched == 3

    cached, again = await ask(agent, "When?", stream=stream)
    assert (again.text, again.usage.total_tokens, len(reserved)) == ("On Monday.", 0, 4)
    assert [each["reply"] for each in events(cached, "middleware.made_up")] == [1, 3]
    assert verify_session(cached).ok


async def test_a_cap_stops_middleware_that_keeps_sending():
    class Three(BudgetGate):
        async def reserve(self, planned):
            if len(model.requests) == 3:
                raise LimitReached("Enough.")

    async def forever(request, call_next):
        while (reply := await call_next(request)).text == "No.":
            pass
        yield reply.as_chunk()

    model, gates = ScriptedModel(lambda _: "No."), plugin("register_budget_gates", Three())
    session, result = await ask(
        Agent(model.llm(), plugins=[gates], middleware=[wrapping(wrap_model=forever)])
    )
    assert (result.status, texts(session)) == ("limit", ["Go."])
    assert verify_session(session).verified == len(events(session, "call.response")) == 3


async def test_a_withheld_reply_is_not_streamed():
    agent = Agent(ScriptedModel(["I guarantee it."] * 2).llm(), middleware=[NoPromises()])
    session = await agent.create_session()
    session.context.add(Message(role=Role.USER, content="Go."))
    shown = [item.text async for item in agent.run(session.context, stream=True)]
    assert shown == ["I can't answer that. Please ask our staff."] * 2


async def test_a_snapshot_and_a_cancel_keep_only_what_was_let_through():
    checking = asyncio.Event()

    async def slow_check(request, call_next):
        yield StreamChunk(text="One moment.")
        await call_next(request)
        checking.set()
        await asyncio.Future()

    agent = Agent(ScriptedModel(["A secret."]).llm(), middleware=[wrapping(wrap_model=slow_check)])
    session = await agent.create_session()
    asking = asyncio.create_task(agent.ask("Go.", session=session, stream=True))
    await checking.wait()
    assert session.scope.run.call.reply.text == "One moment."
    asking.cancel()
    await asyncio.gather(asking, return_exceptions=True)
    assert texts(session) == ["Go.", "One moment."]


async def test_a_stream_that_is_left_half_read_is_closed_and_billed():
    async def first_word(request, call_next):
        async for chunk in call_next(request):
            yield chunk
            return

    agent = Agent(ScriptedModel(["One two three."]).llm(), middleware=[wrapping(wrap_model=first_word)])
    session, result = await ask(agent)
    assert result.text == "One " and result.usage.total_tokens > 0
    assert len(events(session, "call.failed")) == 1 and verify_session(session).ok


async def test_a_request_changed_in_place_is_protected_once_and_repaired():
    class Mask:
        name, protective = "mask", True

        async def project(self, messages):
            return [
                each.model_copy(update={"content": f"<{each.text.replace('7', '*')}>"}) for each in messages
            ]

    async def add(request, call_next):
        request.messages.append(Message(role=Role.TOOL, tool_call_id="stray", content="No call asked."))
        request.messages.append(Message(role=Role.USER, content="PIN 7"))
        yield (await call_next(request)).as_chunk()

    model, mask = ScriptedModel(["Done."]), plugin("register_projections", Mask())
    agent = Agent(model.llm(), prompt="Help.", plugins=[mask], middleware=[wrapping(wrap_model=add)])
    session, _ = await ask(agent)
    assert [each.text for each in model.requests[0].messages[1:]] == ["<Go.>", "<PIN *>"]
    assert texts(session) == ["Go.", "Done."]
    assert verify_session(session).ok and (await replay(agent, session)).ok


async def test_middleware_sees_the_providers_own_error_and_can_fall_back():
    async def fall_back(request, call_next):
        try:
            reply = await call_next(request)
        except ContextOverflowError:
            reply = await call_next(request, ScriptedModel(["It fits."]).llm("roomy"))
        yield reply.as_chunk()

    def overflow(request):
        raise ContextOverflowError("maximum context length is 100 tokens")

    model = ScriptedModel([overflow])
    agent = Agent(model.llm(), plugins=["compaction"], middleware=[wrapping(wrap_model=fall_back)])
    assert (await agent.ask("Go. " * 2000)).text == "It fits."


async def test_mistakes_are_named():
    async def returns(request, call_next):
        return await call_next(request)

    async def yields_text(request, call_next):
        yield "text"

    async def starts_over(request, call_next):
        raise AssembleAgain from KeyError("the cause")
        yield

    for method, error, words in [
        (returns, TypeError, "returns must yield"),
        (yields_text, TypeError, "StreamChunks, not str"),
        (starts_over, KeyError, "the cause"),
    ]:
        with pytest.raises(error, match=words):
            await Agent(ScriptedModel().llm(), middleware=[wrapping(wrap_model=method)]).ask("Go.")


async def test_a_tool_call_is_ruled_on_as_changed_and_a_made_up_result_is_recorded():
    class NoShouting(ToolGuard):
        async def check(self, call):
            return Deny("too loud") if call.args.text.isupper() else None

    async def change(call, call_next):
        text = call.arguments["text"]
        if text == "skip":
            return "Skipped."
        if text == "fail":
            raise ToolError("Not today.")
        call.arguments["text"] = text.swapcase()
        return await call_next(call)

    model = ScriptedModel([*(call("echo", text=each) for each in ("hi", "HI", "skip", "fail")), "Done."])
    guards = plugin("register_tool_guards", NoShouting())
    agent = Agent(model.llm(), [echo], plugins=[guards], middleware=[wrapping(wrap_tool=change)])
    session, _ = await ask(agent)
    assert texts(session)[2::2] == ["permission denied: too loud", "hi", "Skipped.", "tool error: Not today."]
    assert session.context.get_messages()[-3].tool_calls[0].arguments == {"text": "fail"}
    assert '"hi"' in json.dumps(model.requests[1].messages[-2].model_dump())
    assert [each["status"] for each in events(session, "tool.end")] == ["denied", "ok", "ok", "error"]
    assert len(events(session, "middleware.made_up")) == 2
    assert verify_session(session).ok and (await replay(agent, session)).ok


async def test_sub_agents_work_under_it():
    spawn = call("spawn_agents", agents=[{"task": "Look."}])
    model = ScriptedModel([spawn, "I guarantee it.", "Probably.", "Done."])
    session, _ = await ask(Agent(model.llm(), [SpawnAgents()], middleware=[NoPromises()]))
    assert "Probably." in texts(session)[2] and verify_session(session).verified == 4


async def test_an_agent_with_settings_of_its_own_works_under_it_too():
    inner = Agent(ScriptedModel(["I guarantee it.", "Probably."]).llm(), config={"max_turns": 3})

    @tool
    async def consult() -> str:
        """Asks a colleague."""
        return (await inner.ask("Look.", session=Context())).text

    outer = Agent(ScriptedModel([call("consult"), "Done."]).llm(), [consult], middleware=[NoPromises()])
    session, _ = await ask(outer)
    assert texts(session)[2] == "Probably."


async def test_a_changed_call_is_recorded_redacted_and_shown_beside_what_was_made_up(cli):
    class NoPins(Context):
        def add(self, msg):
            super().add(msg.model_copy(update={"content": msg.text.replace("4711", "****")}))

    async def change(call, call_next):
        if call.arguments["text"] == "Ada":
            call.arguments["text"] = "Bob 4711"
            await call_next(call)
            return "Greeted."
        return await call_next(call)

    model = ScriptedModel([call("echo", text="Ada"), call("echo", text="Eve"), *["I guarantee it."] * 2])
    agent = Agent(
        model.llm(), [echo], context_cls=NoPins, middleware=[wrapping(wrap_tool=change), NoPromises()]
    )
    session, _ = await ask(agent)
    assert events(session, "middleware.tool_call_changed") == [
        {"tool_call_id": "call_1_0", "name": "echo", "arguments": {"text": "Bob ****"}}
    ]
    shown = cli("sessions", "show", session.session_id).stdout
    assert '> changed by middleware to: echo {"text": "Bob ****"}' in shown
    assert "made up by middleware] Greeted." in shown and "ms] Eve" in shown
    assert "assistant (made up by middleware): I can't" in shown and shown.count("made up") == 2


class Bracket:
    """Shows how often it was applied."""

    name, protective = "bracket", True

    async def project(self, messages):
        return [each.model_copy(update={"content": each.text.replace("7", "<7>")}) for each in messages]


@pytest.mark.parametrize("how", ["session", "context", "sub-agent", "changed", "same plugin", "generate"])
async def test_a_call_on_behalf_of_a_run_passes_its_protective_projections_once(how):
    async def change(request, call_next):
        yield (await call_next(request.replace(options={"seed": 1}))).as_chunk()

    model, bracket = ScriptedModel(["Fine."]), plugin("register_projections", Bracket())
    inner = Agent(
        model.llm(),
        config={"max_turns": 3},
        plugins=[bracket] if how == "same plugin" else [],
        middleware=[wrapping(wrap_model=change)] if how == "changed" else [],
    )
    sessions = []

    @tool
    async def consult(ctx: ToolContext) -> str:
        """Asks a colleague."""
        if how == "generate":
            return (await inner.llm.generate([Message(role=Role.USER, content="PIN 7")])).text
        if how == "sub-agent":
            with ctx.session.spawn(spawned_by="consult", task="Check.") as scope:
                return (await inner.ask("PIN 7", session=Context(scope=scope))).text
        sessions.append(Context() if how == "context" else await inner.create_session())
        return (await inner.ask("PIN 7", session=sessions[0])).text

    session, _ = await ask(
        Agent(ScriptedModel([call("consult"), "Done."]).llm(), [consult], plugins=[bracket])
    )
    assert texts(session)[2] == "Fine." and model.requests[0].messages[-1].text == "PIN <7>"
    assert verify_session(session).ok
    if how == "session":
        assert (await replay(inner, sessions[0])).ok


async def test_a_direct_call_passes_the_protective_projections_of_the_models_agent():
    model = ScriptedModel(["Fine."])
    agent = Agent(model.llm(), plugins=[plugin("register_projections", Bracket)])
    await agent.llm.generate([Message(role=Role.USER, content="PIN 7")])
    assert model.requests[0].messages[-1].text == "PIN <7>"


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"model": "dear"}, r"call_next\(request, name\)"),
        ({"max_tokens": None}, "output limit"),
        ({"max_completion_tokens": -1}, "output limit"),
    ],
)
async def test_extra_cannot_send_something_dearer_than_was_reserved(extra, words):
    async def change(request, call_next):
        yield (await call_next(request.replace(extra=extra))).as_chunk()

    model, hello = ScriptedModel(["Fine."]), [Message(role=Role.USER, content="Go.")]
    with pytest.raises(ConfigError, match=words):
        await Agent(model.llm(), middleware=[wrapping(wrap_model=change)]).ask("Go.")
    with pytest.raises(ConfigError, match=words):
        await model.llm().generate(hello, extra=extra)
    assert not model.requests
    assert (await model.llm().generate(hello, extra={"model": "scripted", "max_tokens": 9})).text == "Fine."


async def shout(request, call_next):
    async for chunk in call_next(request):
        yield StreamChunk(text=chunk.text.upper())


async def shout_only_text(request, call_next):
    async for chunk in call_next(request):
        if chunk.text:
            yield StreamChunk(text=chunk.text.upper())


async def own_answer(request, call_next):
    yield StreamChunk(text=(await call_next(request)).text.upper())


@pytest.mark.parametrize(
    ("methods", "status"),
    [
        ([shout], "truncated"),
        ([shout_only_text, shout], "truncated"),
        ([own_answer], "completed"),
        ([own_answer, shout], "completed"),
    ],
)
async def test_rebuilt_chunks_keep_a_void_and_the_finish_reason(model, methods, status):
    half = Raw(sse({"choices": [{"index": 0, "delta": {"content": "half"}}]}), cut=True)
    model.add(half, Reply("whole", finish_reason="length"))
    agent = Agent(model.llm(max_retries=1), middleware=[wrapping(wrap_model=each) for each in methods])
    result = await agent.ask("Go.", stream=True)
    assert (result.text, result.status) == ("WHOLE", status)


@pytest.mark.parametrize("through_an_agent", [False, True])
async def test_a_protective_projection_may_ask_a_model_itself(scripted, through_an_agent):
    class Screen:
        name, protective = "screen", True

        async def project(self, messages):
            if through_an_agent:
                await Agent(scripted.llm()).ask("Is this private?")
            else:
                await scripted.llm().generate([Message(role=Role.USER, content="Is this private?")])
            return messages

    class Screening:
        @hookimpl
        def register_projections(self):
            return [Screen]

    scripted.add("No.", "Done.")
    assert (await Agent(scripted.llm(), plugins=[Screening()]).ask("Go.")).text == "Done."
