"""What a cap is, and what has been spent of it."""

import asyncio
import json
from datetime import date

import pytest
from click.testing import CliRunner

from minimal_agent import LLM, Agent
from minimal_agent.llm import LimitReached, StreamChunk
from minimal_agent.testing import Raw, Reply, ScriptedModel, call, sse
from minimal_agent_plugins._shared.usage_text import describe_cost
from minimal_agent_plugins.budget.api import Spending
from minimal_agent_plugins.budget.command import budget
from minimal_agent_plugins.budget.sqlite import SqliteLedger
from tests.plugins.models.anthropic.server import REPLY, events
from tests.support import add, stalled, user

SONNET = "claude-sonnet-4-5"
"""$3 for a million tokens in, $15 out, and $3.75 or $6 to cache them for five minutes or an hour."""
HELLO = [user("Hello.")]


@pytest.mark.parametrize(("changed_to", "cap"), [(0.05, 0.10), (0.12, 0.12), (0.03, 0.03)])
async def test_an_extension_ends_when_its_cap_is_changed(changed_to, cap):
    def agent_with(usd):
        model = ScriptedModel(lambda request: Reply(calls=[call("add", a=1, b=2)], usage=(0, 20)))
        llm = model.llm(settings={"input_usd_per_mtok": 0, "output_usd_per_mtok": 1000})
        return Agent(llm, [add], config={"budget": {"session_usd": usd}})

    answers = ["yes", "no"]

    async def person(question):
        return answers.pop(0)

    session = await (first := agent_with(0.05)).create_session()
    with session.context.scope.questions.attach(person):
        await first.ask("Go.", session=session)
    reopened = await agent_with(changed_to).load_session(session.session_id)
    (status,) = await (await reopened.provide(Spending)).status("default")
    assert status.cap == cap


async def test_a_stored_extension_that_names_no_value_holds_until_its_cap_is_changed(scripted):
    async def open_with(tokens, id):
        agent = Agent(scripted.llm(), config={"budget": {"daily_tokens": tokens}})
        session = await agent.load_session(id)
        (status,) = await (await session.provide(Spending)).status("default")
        return agent, status.cap

    session = await Agent(scripted.llm()).create_session()
    stored = {"key": "budget.daily_tokens", "account": f"day:{date.today()}"}
    session.scope.log.record("budget.extended", stored)
    agent, cap = await open_with(50_000, session.session_id)
    assert cap == 100_000
    scripted.add("Hi.")
    await agent.ask("Go.", session=session.session_id)
    assert [(await open_with(n, session.session_id))[1] for n in (50_000, 70_000)] == [100_000, 70_000]


async def stop_three_streams(model, llm, **caps):
    """Returns the session, and the status of its cap if it has one."""
    agent = Agent(llm, prompt="Hi.", config={"budget": caps})
    session = await agent.create_session()
    for _ in range(3):
        model.add(stalled("So far"))
        session.context.add(user("Go."))
        async for item in (run := agent.run(session.context, stream=True)):
            if isinstance(item, StreamChunk):
                break
        await run.aclose()
    spending = await session.provide(Spending)
    assert session.usage.cost_usd == pytest.approx((await spending.total()).usd)
    return session, await spending.status("default")


async def test_stopped_streams_come_to_one_figure_whose_unsure_part_is_named(model, workspace):
    llm = model.llm(settings={"input_usd_per_mtok": 0, "output_usd_per_mtok": 10})
    session, (status,) = await stop_three_streams(model, llm, daily_usd=0.5)
    whole = 3 * 8192 * 10 / 1e6  # nothing says that this server stops when the stream is closed
    assert [session.usage.cost_usd, status.spent, status.unconfirmed] == pytest.approx([whole] * 3)
    assert describe_cost(session.usage) == "$0.2458 ($0.2458 unconfirmed)"

    (workspace / "minimal_agent.toml").write_text("[budget]\ndaily_usd = 0.2")
    shown = (await asyncio.to_thread(CliRunner().invoke, budget)).stdout
    assert "scripted (unconfirmed)" in shown and "$0.24576 of $0.2 ($0.24576 unconfirmed)" in shown
    with pytest.raises(LimitReached, match=r"\$0.24576 spent \(\$0.24576 unconfirmed\)"):
        await model.llm(settings=llm.settings).generate(HELLO)


async def test_with_no_cap_the_estimate_is_named_too(model):
    llm = model.llm(settings={"input_usd_per_mtok": 1000, "output_usd_per_mtok": 10})
    session, _ = await stop_three_streams(model, llm)
    assert session.usage.unconfirmed_usd == session.usage.cost_usd > 0


async def test_a_vendor_that_stops_at_a_closed_stream_is_not_counted_for_the_whole_reply(model):
    llm = LLM("gpt-4o", base_url=model.url, api_key="key", settings={"max_output_tokens": 16_000})
    session, (status,) = await stop_three_streams(model, llm, daily_usd=0.5)
    assert session.usage.prompt_tokens >= sum(map(len, model.bodies)) - 100
    assert 0 < status.spent == status.unconfirmed < 0.16  # what one whole reply could cost


async def test_input_that_anthropic_counted_before_the_stream_was_closed_is_exact(model):
    start, *rest = events({**REPLY, "content": [{"type": "text", "text": "So far"}]})[:4]
    start["message"]["usage"] = {"input_tokens": 7, "cache_read_input_tokens": 90_000, "output_tokens": 1}
    model.respond = lambda body, headers: Raw(
        sse(start, *rest), headers={"content-type": "text/event-stream"}
    )
    llm = LLM(SONNET, backend="anthropic", base_url=model.url, api_key="key")
    agent = Agent(llm, config={"budget": {"daily_usd": 5}})
    chunks = agent.llm.stream(HELLO)
    assert (await anext(chunks)).text
    await chunks.aclose()
    (entry,) = await SqliteLedger().report(date.min)
    assert (entry.spend.prompt_tokens, entry.spend.cached_tokens) == (90_007, 90_000)


async def test_a_reader_that_leaves_at_the_last_chunk_pays_what_was_counted(scripted):
    scripted.add("Hi.")
    agent = Agent(scripted.llm(), config={"budget": {"daily_tokens": 100_000}})
    chunks = agent.llm.stream(HELLO)
    while not (await anext(chunks)).finish_reason:
        pass
    await chunks.aclose()
    (entry,) = await SqliteLedger().report(date.min)
    assert (entry.model, entry.spend.amount.tokens) == ("scripted", 15)


def counts(sent, got, **more):
    return {"input_tokens": sent, "output_tokens": got, **more}


ONE_HOUR = {
    "cache_creation_input_tokens": 100_000,
    "cache_creation": {"ephemeral_5m_input_tokens": 20_000, "ephemeral_1h_input_tokens": 80_000},
}
ANSWER = counts(200, 20, type="message")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("usage", "tokens", "usd"),
    [
        (counts(0, 0, **ONE_HOUR), 100_000, 0.02 * 3.75 + 0.08 * 6),
        (counts(200, 20, iterations=[ANSWER]), 220, 0.0009),
        (counts(200, 20, iterations=[counts(55_000, 196, type="compaction"), ANSWER]), 55_416, 0.16884),
        # Each is under the 200,000 tokens above which the price doubles.
        (counts(300_000, 0, iterations=[counts(150_000, 0, type="message")] * 2), 300_000, 0.9),
        (
            counts(
                200, 20, iterations=[counts(0, 1000, type="advisor_message", model="claude-opus-4-1"), ANSWER]
            ),
            1220,
            0.0759,
        ),
        (counts(200, 20, server_tool_use={"web_search_requests": 3}), 220, 0.0309),
    ],
    ids=["one hour", "one pass", "compaction", "tiers", "advisor", "searches"],
)
async def test_all_that_anthropic_bills_is_counted(model, streamed, usage, tokens, usd):
    reply = {**REPLY, "content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn", "usage": usage}
    start, *middle, delta, stop = events(reply)
    start["message"]["usage"] = {name: value for name, value in usage.items() if name != "iterations"}
    delta["usage"] = {name: value for name, value in usage.items() if name != "cache_creation"}
    stream = Raw(sse(start, *middle, delta, stop), headers={"content-type": "text/event-stream"})
    model.respond = lambda body, headers: stream if streamed else Raw(json.dumps(reply).encode())
    llm = LLM(SONNET, backend="anthropic", base_url=model.url, api_key="key")
    result = await Agent(llm).ask("Go.", stream=streamed)
    (entry,) = await SqliteLedger().report(date.min)
    assert result.usage.total_tokens == entry.spend.amount.tokens == tokens
    assert result.cost_usd == entry.spend.usd == pytest.approx(usd)
