"""The exchange: the model calls a tool, and then answers from its result. Both replies are streamed."""

import asyncio
import time
from contextlib import aclosing
from copy import copy

from minimal_agent import LLM, Agent, Message, MinimalAgentError, Role
from minimal_agent.llm import Facts, LLMTool, ModelFacts, StreamAccumulator
from minimal_agent_plugins._shared.checks import Finding

from . import findings
from .findings import TOOL_NAME, WORD, Streamed

MAX_TOKENS = 2000
WAIT_SECONDS = 120
"""For each reply, unless the model has a timeout of its own."""

_TOOL = LLMTool(
    name=TOOL_NAME,
    description="Look up the word that is stored under a key.",
    parameters={"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]},
)
# The numbers make the answer long enough to show whether it is streamed.
_TASK = (
    f'Call {TOOL_NAME} with the key "test". '
    "Then answer with the word that it returns, followed by the numbers from 1 to 30."
)


async def check_endpoint(agent: Agent) -> list[Finding]:
    """Try the agent's model and then each of its fallbacks, under the agent's gates."""
    found = await _check(agent, copy(agent.llm))
    for fallback in map(copy, agent.llm.fallbacks):
        fallback.use(agent.runtime, agent.name)
        name = f"fallback {fallback.model} on {fallback.backend}"
        found += [each._replace(subject=f"{name}: {each.subject}") for each in await _check(agent, fallback)]
    return found


async def _check(agent: Agent, llm: LLM) -> list[Finding]:
    """Make at most two calls. A retry or a fallback would hide the fault."""
    llm.max_retries, llm.fallbacks = 0, []
    messages = [Message(role=Role.USER, content=_TASK)]
    try:
        await llm.prepare()
        first = await _stream(llm, messages)
    except (MinimalAgentError, TimeoutError) as error:
        return [findings.of_failure(error, llm)]
    facts = ModelFacts()
    if Facts in agent.runtime.container.services:
        facts = await agent.runtime.service(Facts).of(llm)  # type: ignore[type-abstract]
    found = findings.of_tool_call(first, llm)
    if not first.reply.tool_calls or any(each.level == "error" for each in found):
        return [*found, *findings.of_usage([first], facts)]

    reply = first.reply
    messages.append(
        Message(
            role=Role.ASSISTANT,
            content=reply.text or None,
            reasoning=reply.reasoning,
            tool_calls=reply.tool_calls,
            opaque=reply.opaque,
        )
    )
    messages += [
        Message(role=Role.TOOL, tool_call_id=call.id, content=WORD) for call in first.reply.tool_calls
    ]
    try:
        second = await _stream(llm, messages)
    except (MinimalAgentError, TimeoutError) as error:
        return [*found, findings.of_failed_result(error, llm), *findings.of_usage([first], facts)]
    found.append(findings.of_answer(second, llm))
    return [*found, *findings.of_stream(second), *findings.of_usage([first, second], facts)]


async def _stream(llm: LLM, messages: list[Message]) -> Streamed:
    # A thinking budget in the settings may be over any small limit.
    limit = None if llm.reasoning_config else min(MAX_TOKENS, llm.settings.max_output_tokens or MAX_TOKENS)
    reply, started = StreamAccumulator(), time.monotonic()
    arrivals: list[float] = []
    has_ids = False
    async with (
        asyncio.timeout(None if llm.endpoint.timeout else WAIT_SECONDS),
        aclosing(llm.stream(messages, tools=[_TOOL], max_tokens=limit)) as chunks,
    ):
        async for chunk in chunks:
            reply.add(chunk)
            if chunk.text or chunk.reasoning:
                arrivals.append(time.monotonic() - started)
            has_ids = has_ids or any(delta.id for delta in chunk.tool_calls or ())
    return Streamed(reply.response(), arrivals, has_ids)
