"""A message or an answer that is sent twice."""

import asyncio
import copy
import signal
import subprocess
import sys

import pytest
from pydantic import BaseModel, Field

from minimal_agent import (
    Agent,
    Blocked,
    ConfigError,
    Context,
    Guardrail,
    Inject,
    InvalidInputError,
    Retry,
    SessionManager,
    TextDelta,
    tool,
)
from minimal_agent.audit import verify_session
from minimal_agent.errors import RunNotCompletedError, SessionConfigMismatchError, StoredOutputError
from minimal_agent.llm import ImagePart, TextPart
from minimal_agent.testing import Reply, ScriptedModel, call
from minimal_agent_plugins.replay.api import replay
from tests.core.test_deferring import agent_of, echo, paid, refund
from tests.support import texts, user

PAY = call("refund", amount=5)
ALLOW = {"permission_callback": lambda *_: True}


def down(request):
    raise ConnectionError("The provider is down.")


class Receipt(BaseModel):
    total: int = Field(validation_alias="sum")


@pytest.mark.parametrize("manager", [SessionManager, SessionManager.in_memory])
async def test_a_first_message_sent_many_times_at_once_runs_once_for_each_owner(scripted, manager):
    scripted.add(PAY, echo, "Hello.")
    agent = agent_of(scripted, session_manager=manager())
    results = await asyncio.gather(*(agent.ask("Pay.", id=7, owner="ada", **ALLOW) for _ in range(4)))
    assert len({(each.session_id, each.output, each.new_messages_json) for each in results}) == 1
    assert (results[0].output, paid()) == ("paid 5", ["5 card"])
    assert sum(each.usage.total_tokens for each in results) == 30
    assert len(await agent.list_sessions(owner="ada")) == 1
    assert (await agent.ask("Pay.", id=7, owner="bo")).text == "Hello."


async def test_an_earlier_message_gives_its_own_result(scripted):
    scripted.add("One.", "Two.")
    agent = agent_of(scripted)
    session = await agent.create_session()
    first, _ = await asyncio.gather(*(agent.ask("1", id="a", session=session) for _ in range(2)))
    await agent.ask("2", id="b", session=session.session_id)
    delta, again = [event async for event in agent.stream("1", id="a", session=session)]
    assert (delta, again.messages) == (TextDelta("One."), first.messages)
    with pytest.raises(InvalidInputError, match="another prompt"):
        await agent.ask("3", id="a", session=session)
    assert verify_session(session).problems == [] and (await replay(agent, session)).ok


@pytest.mark.parametrize(
    ("reply", "output", "validate"),
    [('{"sum": 3}', Receipt, None), ('{"value": [2, 1]}', list[int], lambda numbers: sorted(numbers))],
)
async def test_a_typed_result_is_given_again_with_no_call(scripted, reply, output, validate):
    scripted.add(reply)
    first = await agent_of(scripted).ask("Add.", id="job", output=output, validate=validate)
    again = await agent_of(scripted).ask("Add.", id="job", output=output, validate=validate)
    assert again.output == first.output and again.output in (Receipt(sum=3), [1, 2])


async def test_after_a_failure_it_goes_on_unless_the_conversation_has(scripted):
    scripted.add(PAY, down, echo, PAY, down, "Fine.")
    agent = agent_of(scripted)
    with pytest.raises(Exception, match="is down"):
        await agent.ask("Pay.", id="a", history=[user("Hi.")], **ALLOW)
    result = await agent.ask("Pay.", id="a", history=[user("Hi.")], **ALLOW)
    assert (texts(result.messages), len(result.new_messages)) == (["Hi.", "Pay.", "", "paid 5", "paid 5"], 4)
    more = {"session": result.session_id, **ALLOW}
    with pytest.raises(Exception, match="is down"):
        await agent.ask("Again.", id="b", **more)
    await agent.ask("Never mind.", **more)
    assert ((await agent.ask("Again.", id="b", **more)).status, len(paid())) == ("cancelled", 2)


async def test_a_message_that_was_not_taken_is_tried_afresh(scripted):
    class Door:
        is_open = False

    class Check(Guardrail):
        def check_input(self, text):
            if not Door.is_open:
                raise Blocked("Closed.")

    @tool
    def knock(door: Inject[Door]):
        """Knock."""

    scripted.add("Come in.")
    agent = agent_of(scripted, [knock], middleware=[Check()])
    with pytest.raises(ConfigError, match="needs a Door"):
        await agent.ask("Hi.", id="a")
    with pytest.raises(Blocked):
        await agent.ask("Hi.", id="a", services={Door: Door()})
    Door.is_open = True
    assert texts((await agent.ask("Hi.", id="a", services={Door: Door()})).messages) == ["Hi.", "Come in."]


@pytest.mark.parametrize("lost", [["session.json"], ["session.json", "journal.jsonl"]])
async def test_a_half_made_session_is_made_whole(lost):
    def broken(missing: Receipt):
        return ""

    with pytest.raises(ConfigError) as failure:
        await Agent(ScriptedModel().llm(), prompt=broken).ask("Hi.", id="a")
    for name in lost:
        (SessionManager().base_dir / failure.value.session_id / name).unlink()
    result = await Agent(ScriptedModel(["Hello."]).llm()).ask("Hi.", id="a")
    assert (result.text, result.session_id) == ("Hello.", failure.value.session_id)


async def test_an_answer_sent_again_after_a_failure_finishes_the_turn_on_its_terms(scripted):
    scripted.add(PAY, down, echo)
    agent = agent_of(scripted)
    asked = {"id": "a", "defer": True, "options": {"temperature": 0.25}}
    first = await agent.ask("Pay.", **asked)
    assert (await agent.ask("Pay.", **asked)).questions == first.questions
    answer = first.session_id, first.questions[0].id, "yes"
    with pytest.raises(Exception, match="is down"):
        await agent.answer(*answer)
    results = [await agent.answer(*answer), await agent.answer(*answer), await agent.ask("Pay.", **asked)]
    assert ([each.text for each in results], paid()) == (["paid 5"] * 3, ["5 card"])
    assert scripted.requests[-1].options["temperature"] == 0.25


async def test_a_reply_that_was_cut_off_is_asked_for_again_whole(scripted):
    scripted.add(Reply("One, t", finish_reason="length"), "One, two.")
    agent = agent_of(scripted)
    results = [await agent.ask("Count.", id="a") for _ in range(3)]
    assert [each.status for each in results] == ["truncated", "completed", "completed"]
    assert (results[2].output, texts(results[2].new_messages)[0]) == ("One, two.", "Count.")
    assert "whole answer" in scripted.requests[1].messages[-1].text
    assert (await replay(agent, await agent.load_session(results[0].session_id))).ok


async def test_a_run_at_its_limit_goes_on_unless_the_conversation_has(scripted):
    scripted.add(PAY, echo, PAY, "Fine.")
    agent, limited = agent_of(scripted), {"max_turns": 1, **ALLOW}
    first, again = [await agent.ask("Pay.", id="a", **limited) for _ in range(2)]
    assert (first.status, again.output, paid()) == ("max_turns", "paid 5", ["5 card"])
    await agent.ask("Again.", id="b", session=first.session_id, **limited)
    await agent.ask("Never mind.", session=first.session_id)
    assert (await agent.ask("Again.", id="b", session=first.session_id)).status == "max_turns"


async def test_a_run_that_did_not_complete_has_no_output_to_read(scripted):
    scripted.add(PAY)
    result = await agent_of(scripted).ask("Pay.", output=Receipt, defer=True)
    with pytest.raises(RunNotCompletedError, match=f"{result.session_id}.*'waiting'. It waits") as failure:
        _ = result.output
    assert failure.value.session_id == result.session_id
    assert "waiting" in repr(result) and result == copy.deepcopy(result)


async def test_a_stored_result_that_no_longer_fits_says_so(scripted):
    scripted.add("[1]")
    await agent_of(scripted).ask("Add.", id="a", output=list[int])
    with pytest.raises(StoredOutputError, match=r"has run before.*new id"):
        await agent_of(scripted).ask("Add.", id="a", output=Receipt)


async def test_after_a_change_of_model_results_are_kept_and_unfinished_work_goes_on(scripted):
    scripted.add("One.", down, "Two.", "Three.")
    old, new = agent_of(scripted), Agent(scripted.llm("newer"), [refund])
    done = (await old.ask("1", id="a")).session_id
    with pytest.raises(Exception, match="is down"):
        await old.ask("2", id="b")
    results = [await new.ask("1", id="a"), await new.ask("2", id="b")]
    assert [each.output for each in results] == ["One.", "Two."]
    models = [new.session_manager.read_meta(each.session_id).model for each in results]
    assert models == [old.llm.model, "newer"]
    for more in ({}, {"id": "c"}):
        with pytest.raises(SessionConfigMismatchError, match="adopt=True"):
            await new.ask("3", session=done, **more)
    assert (await new.ask("3", session=done, adopt=True)).output == "Three."


@pytest.mark.parametrize("adopt", [False, True])
async def test_a_waiting_turn_goes_on_with_a_new_model(scripted, adopt):
    scripted.add(PAY, echo)
    first = await agent_of(scripted).ask("Pay.", defer=True)
    answer = first.session_id, first.questions[0].id, "yes"
    new = Agent(scripted.llm("newer"), [refund])
    assert (await new.answer(*answer, adopt=adopt)).output == "paid 5"
    assert (await agent_of(scripted).answer(*answer)).output == "paid 5"
    assert (new.session_manager.read_meta(first.session_id).model, paid()) == ("newer", ["5 card"])


async def test_another_context_class_needs_adopt_even_for_a_stored_result(scripted):
    class Other(Context):
        pass

    scripted.add("One.")
    await agent_of(scripted, context_cls=Other).ask("1", id="a")
    with pytest.raises(SessionConfigMismatchError, match="context class"):
        await agent_of(scripted).ask("1", id="a")
    *_, result = [event async for event in agent_of(scripted).stream("1", id="a", adopt=True)]
    assert result.output == "One."


def prompt_of(text):
    return lambda: text


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Name it.", "Sum up."),
        (lambda: "Name it.", lambda: "Sum up."),
        (prompt_of("Name."), prompt_of("Sum.")),
    ],
)
async def test_an_unnamed_agent_does_not_get_anothers_answer(scripted, first, second):
    scripted.add("GPL")
    results = [await Agent(scripted.llm(), prompt=first).ask("bash", id="a") for _ in range(2)]
    other = Agent(scripted.llm(), prompt=second)
    with pytest.raises(SessionConfigMismatchError, match=r"name=.*adopt=True"):
        await other.ask("bash", id="a")
    results.append(await other.ask("bash", id="a", adopt=True))
    assert [(each.text, each.reused) for each in results] == [("GPL", False), ("GPL", True), ("GPL", True)]


async def test_named_agents_keep_their_ids_apart_and_can_be_reworded(scripted):
    scripted.add("GPL", "A shell")
    agents = [Agent(scripted.llm(), name=name, prompt=f"Wording {n}.") for n, name in enumerate("aba")]
    assert [(await each.ask("bash", id="a")).text for each in agents] == ["GPL", "A shell", "GPL"]


class Source(str):
    pass


async def test_a_stored_result_is_validated_again_with_todays_services(scripted):
    def quoted(text, source: Inject[Source]):
        if text not in source:
            raise Retry("Quote the file.")

    def ask(source):
        return agent_of(scripted).ask("Quote.", id="a", validate=quoted, services={Source: Source(source)})

    scripted.add("GPL")
    await ask("GPL only")
    with pytest.raises(StoredOutputError, match=r"Quote the file.*new id"):
        await ask("MIT only")
    assert (await ask("GPL or MIT")).output == "GPL"


async def test_a_repeated_answer_is_validated_again(scripted):
    scripted.add(PAY, echo)
    agent = agent_of(scripted)
    first = await agent.ask("Pay.", defer=True)
    answer = first.session_id, first.questions[0].id, "yes"
    await agent.answer(*answer)
    with pytest.raises(StoredOutputError, match="not accepted"):
        await agent.answer(*answer, validate=lambda text: False)


@pytest.mark.parametrize("reply", ['{"value": 3}', call("final_result", value=3)])
async def test_a_validator_that_changes_the_answer_does_not_get_its_own_result(scripted, reply):
    scripted.add(reply)
    asked = {"id": "a", "output": int, "validate": lambda stars: stars <= 5 and stars * 20}
    assert [(await agent_of(scripted).ask("Rate.", **asked)).output for _ in range(2)] == [60, 60]


async def test_a_clients_mistakes_have_one_class(scripted):
    scripted.add(PAY)
    agent = agent_of(scripted)
    with pytest.raises(InvalidInputError, match="empty") as failure:
        await agent.ask(" ")
    assert failure.value.usage.total_tokens == 0
    first = await agent.ask("Pay.", defer=True)
    for text, arguments in [("yes", {"amount": "much"}), ("maybe", None), ("no", {"amount": 1})]:
        with pytest.raises(InvalidInputError):
            await agent.answer(first.session_id, first.questions[0].id, text, arguments=arguments)


@pytest.mark.parametrize("error", [KeyError, TimeoutError])
@pytest.mark.parametrize("id", [None, "a"])
async def test_an_error_has_the_usage_so_far(scripted, monkeypatch, error, id):
    deadlines = []
    timeout = asyncio.timeout
    monkeypatch.setattr(
        asyncio, "timeout", lambda seconds: deadlines.append(timeout(seconds)) or deadlines[-1]
    )

    async def work():
        if error is KeyError:
            raise KeyError
        deadlines[0].reschedule(0)
        await asyncio.Event().wait()

    scripted.add(Reply(calls=[call("work")], usage=(7, 2)))
    with pytest.raises(error) as failure:
        await agent_of(scripted, [work], raise_tool_errors=True).ask("Go.", id=id, timeout=600)
    assert failure.value.usage.total_tokens == 9


KILLED = """
import os, signal
from minimal_agent import Agent, tool
from minimal_agent.testing import ScriptedModel, call

model = ScriptedModel([call("refund"), lambda request: os.kill(os.getpid(), signal.SIGKILL)])
Agent(model.llm(), [tool(name="refund")(lambda: "paid before")]).ask_sync("Pay.", id="job")
"""


async def test_after_a_kill_the_same_call_finishes_the_job(scripted):
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -signal.SIGKILL
    scripted.add(echo)
    result = await agent_of(scripted, [refund]).ask("Pay.", id="job")
    assert (result.text, texts(result.messages).count("Pay."), paid()) == ("paid before", 1, [])


@pytest.mark.parametrize(("prompt", "id"), [("Hi.", ""), ("Hi.", True), ("Hi.", "x" * 257), (None, "a")])
async def test_an_id_that_names_no_message_is_refused(scripted, prompt, id):
    with pytest.raises(InvalidInputError, match="id="):
        await agent_of(scripted).ask(prompt, id=id, session="none")


async def test_an_id_does_not_stand_for_the_same_words_in_another_conversation_or_with_another_image():
    def after(question):
        return [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": question}]

    def about(data):
        return [TextPart(text="What is this?"), ImagePart.from_bytes(data, "image/png")]

    agent = Agent(ScriptedModel(["Kept.", "A cat."]).llm())
    for reused in (False, True):
        assert (await agent.ask("Yes.", id=1, history=after("Keep it?"))).reused is reused
        assert (await agent.ask(about(b"cat"), id=2)).reused is reused
    with pytest.raises(InvalidInputError, match="another history"):
        await agent.ask("Yes.", id=1, history=after("Cancel it?"))
    with pytest.raises(InvalidInputError, match="another prompt"):
        await agent.ask(about(b"dog"), id=2)
