"""What each part of the exchange shows of the endpoint, and what helps."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from minimal_agent import LLM
from minimal_agent.llm import (
    BadRequestError,
    GenerateResponse,
    LimitReached,
    ModelFacts,
    Usage,
    why_unfinished,
)
from minimal_agent_plugins._shared.checks import Finding

TOOL_NAME = "look_up_word"
WORD = "marmalade"

_TOOL_SETUP = {
    "vllm": "Start vLLM with --enable-auto-tool-choice and the model's --tool-call-parser.",
    "llamacpp": "Start llama-server with --jinja, and a chat template that has tools.",
    "ollama": "Set llm.model to one for which `ollama show` lists tools.",
    "localhost": (
        "Turn on the server's tool calling (vLLM: --enable-auto-tool-choice and --tool-call-parser; "
        "llama-server: --jinja), or set llm.model to a model that has it."
    ),
}
_CALL_AS_TEXT = re.compile(
    rf"<\W?tool.call|\[TOOL_CALLS\]|<function|{TOOL_NAME}\W{{0,3}}[({{,]\W*(key|arg|par)"
)
_NO_TOOLS = re.compile(r"tool.choice|--jinja|support tool|tools?\b.{0,30}not (supported|enabled|allowed)")
_NO_MODEL = re.compile(r"(model|deployment).{0,120}(not.found|not exist)|(unknown|invalid|no such) model")


class Streamed(NamedTuple):
    reply: GenerateResponse
    arrivals: Sequence[float]
    """When each piece of text or reasoning came, in seconds after the request."""
    has_ids: bool
    """Whether the server gave its tool calls ids."""


def of_failure(error: Exception, llm: LLM) -> Finding:
    if isinstance(error, LimitReached):
        return Finding("error", "call", f"A limit refused the call, so it was not sent. {error}")
    if isinstance(error, TimeoutError):
        text = "No whole reply came in time. If the server is slow or still loading, set llm.timeout."
        return Finding("error", "call", text)
    return Finding("error", "call", f"{_diagnosis(error, llm)} {error}".strip())


def _diagnosis(error: Exception, llm: LLM) -> str:
    """What the error's own message does not say."""
    said = str(error).lower().split("(http ", 1)[-1]  # past our own words for the status
    if _NO_TOOLS.search(said):
        return f"The endpoint takes no tools. {_tool_setup(llm)}"
    if "stream_options" in said:
        return "The endpoint refuses stream_options, which asks for the token counts. Update the server."
    if "max_completion_tokens" in said and "unsupported" in said:
        return 'The output limit goes by another name here. Set llm.backend to "openai" or "localhost".'
    if _NO_MODEL.search(said):
        return f"The endpoint does not know the model {llm.model!r}. Set llm.model, or pass --model."
    if getattr(error, "status", None) in (404, 405):
        return (
            "The path seems wrong. Set llm.base_url to the API's root, "
            'or llm.api to the format that the server speaks: "chat", "responses" or "messages".'
        )
    return ""


def of_tool_call(streamed: Streamed, llm: LLM) -> list[Finding]:
    reply = streamed.reply
    found = [Finding("ok", "call", f"{llm.model} on {llm.backend} answered")]
    if problem := _tool_call_problem(reply, llm):
        return [*found, Finding("error", "tool call", problem)]
    if not streamed.has_ids:
        text = "The call has no id, so one is made up for it. If its result is refused, update the server."
        return [*found, Finding("warning", "tool call", text)]
    return [*found, Finding("ok", "tool call", "it has an id, and arguments that fit")]


def _tool_call_problem(reply: GenerateResponse, llm: LLM) -> str | None:
    if reply.finish_reason == "length":
        return (
            "The reply reached the output limit before a whole call. Ask for less thinking in llm.reasoning, "
            "or raise llm.max_output_tokens or the server's context size."
        )
    if not reply.tool_calls and _CALL_AS_TEXT.search(f"{reply.text} {reply.reasoning or ''}"):
        return f"The model wrote its call as text, and the server did not parse it. {_tool_setup(llm)}"
    if cause := why_unfinished(reply):
        return f"There is no call to run, because {cause}. {_tool_setup(llm)}"
    if not reply.tool_calls:
        return f"The model was told to call a tool, and did not: it may never see them. {_tool_setup(llm)}"
    for call in reply.tool_calls:
        if call.name != TOOL_NAME:
            return f"The call is to {call.name!r:.80}, and the only tool is {TOOL_NAME!r}. {_tool_setup(llm)}"
        if not isinstance(call.arguments.get("key"), str):
            return f"The call's arguments do not fit: {json.dumps(call.arguments):.200}. {_tool_setup(llm)}"
    return None


def of_failed_result(error: Exception, llm: LLM) -> Finding:
    if not isinstance(error, BadRequestError) and getattr(error, "status", None) != 500:
        return of_failure(error, llm)._replace(subject="tool result")
    if re.search("signature|reasoning|thinking", str(error).lower()):
        remedy = "It wants its reasoning back. Set llm.backend to the vendor that is behind this address."
    else:
        remedy = f"Its chat template may have no place for one. {_tool_setup(llm)}"
    return Finding("error", "tool result", f"The endpoint refused the tool's result. {remedy} {error}")


def of_answer(streamed: Streamed, llm: LLM) -> Finding:
    if WORD in streamed.reply.text.lower():
        return Finding("ok", "tool result", "the model read it")
    if cause := why_unfinished(streamed.reply):
        return Finding("warning", "tool result", f"It was accepted, but {cause}.")
    text = f"The model did not answer from it, so the server may drop tools' results. {_tool_setup(llm)}"
    return Finding("warning", "tool result", text)


def of_stream(streamed: Streamed) -> list[Finding]:
    times = streamed.arrivals
    if not times:
        return []
    spread = times[-1] - times[0]
    if len(times) == 1 and len(streamed.reply.text) > 40:
        problem = "The reply came in one piece, so the server or a gateway does not stream."
    elif len(times) >= 10 and times[0] > 0.5 and spread < len(times) / 1000:
        problem = f"After {times[0]:.1f} s, all {len(times)} pieces came at once, so a proxy may buffer them."
    else:
        return [Finding("ok", "stream", f"{len(times)} pieces, the first after {times[0]:.1f} s")]
    remedy = "Turn buffering off (nginx: proxy_buffering off), or let llm.timeout cover a whole reply."
    return [Finding("warning", "stream", f"{problem} {remedy}")]


def of_usage(replies: Sequence[Streamed], facts: ModelFacts) -> list[Finding]:
    usage = Usage(cost_usd=0.0)
    for each in replies:
        part = each.reply.usage or Usage(estimated=True)
        if part.cost_usd is None:  # a stream holds only what the server reported
            part = part.model_copy(update={"cost_usd": facts.cost(part)})
        usage += part
    counts = f"{usage.prompt_tokens} tokens in and {usage.completion_tokens} out"
    if usage.estimated:
        text = (
            f"The endpoint reported no token counts, so caps and costs rest on estimates ({counts}). "
            "Use a server or gateway that heeds stream_options.include_usage."
        )
        found = Finding("warning", "usage", text)
    else:
        found = Finding("ok", "usage", counts)
    if usage.cost_usd is None:
        text = (
            "The model's price is unknown. For costs and caps in dollars, "
            "set llm.input_usd_per_mtok and llm.output_usd_per_mtok."
        )
        return [found, Finding("warning", "cost", text)]
    return [found, Finding("ok", "cost", f"${usage.cost_usd:.4f}")]


def _tool_setup(llm: LLM) -> str:
    return _TOOL_SETUP.get(llm.backend, "Set llm.model to a model that can call tools.")
