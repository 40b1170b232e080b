"""What every provider must do. Each clause takes an `LLM`, and raises if it is broken."""

import secrets

from pydantic import BaseModel

from minimal_agent import Agent, Message, tool
from minimal_agent.audit import verify_session
from minimal_agent.llm import AuthenticationError, BadRequestError
from minimal_agent_plugins.models.checkup.api import check_endpoint

ROOM = 2000  # for thinking


def asking(text):
    return [Message(role="user", content=text)]


async def answers_and_counts_tokens(llm):
    reply = await llm.generate(asking("What is the capital of Norway?"), system="Be brief.", max_tokens=ROOM)
    assert "Oslo" in reply.text and reply.finish_reason == "stop", (reply.text, reply.finish_reason)
    assert reply.usage.prompt_tokens and reply.usage.completion_tokens and not reply.usage.estimated, (
        reply.usage
    )


async def streams_a_tool_call_and_takes_its_result(llm):
    # A price that we don't know, or a reply that is very fast, is no fault of the provider's.
    findings = [each for each in await check_endpoint(Agent(llm)) if each.subject not in ("cost", "stream")]
    assert all(each.level == "ok" for each in findings), [
        each.text for each in findings if each.level != "ok"
    ]


async def serves_an_agent_that_resumes_and_verifies(llm):
    code = f"K{secrets.token_hex(3)}"

    @tool(read_only=True)
    def door_code() -> str:
        """The code of the door."""
        return code

    agent = Agent(llm, [door_code], options={"max_tokens": ROOM})
    first = await agent.ask("Look up the door code, and tell me.", max_turns=4)
    second = await agent.ask("Say that code again.", session=first.session_id, max_turns=4)
    assert code in first.text and code in second.text, (first.text, second.text)
    report = verify_session(await agent.load_session(first.session_id))
    assert not report.problems and report.verified >= 3, report


class Capital(BaseModel):
    city: str


async def gives_a_typed_answer(llm):
    agent = Agent(llm, options={"max_tokens": ROOM})
    result = await agent.ask("What is the capital of Norway?", output=Capital, max_turns=4)
    assert result.output == Capital(city="Oslo"), result.output


async def says_when_a_reply_was_cut_off(llm):
    reply = await llm.generate(asking("Count from 1 to 500."), max_tokens=16)
    assert reply.finish_reason == "length", reply.finish_reason


async def refuses_an_unknown_model_for_good(llm):
    try:
        await llm.sibling("no-such-model").generate(asking("Hello."), max_tokens=16)
    except (BadRequestError, AuthenticationError):  # some say that the key may not use it
        return
    raise AssertionError("it answered")


CLAUSES = [
    answers_and_counts_tokens,
    streams_a_tool_call_and_takes_its_result,
    serves_an_agent_that_resumes_and_verifies,
    gives_a_typed_answer,
    says_when_a_reply_was_cut_off,
    refuses_an_unknown_model_for_good,
]
