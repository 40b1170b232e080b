"""Which vendor runs which tools, what a use costs, and how uses are bounded."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from attrs import evolve

from minimal_agent import ConfigError
from minimal_agent.llm import ProviderTool

from .wire import as_object

DEFAULT_USES = 5
_ROUNDS = 10
"""Anthropic pauses a turn after so many rounds. It stands for the bound of a tool that takes none."""
_DATED = re.compile(r"_\d{8}$")
_PAGE_TOKENS = 16_000


class _Kind(NamedTuple):
    usd: float | None = None
    """The list price of one use. None is unknown."""
    tokens: int = _PAGE_TOKENS
    counted_as: str | None = None
    takes_bound: bool = True


_MESSAGES = {
    "web_search": _Kind(0.01, counted_as="web_search"),
    "web_fetch": _Kind(0, counted_as="web_fetch"),
    # Five minutes, the least that is billed, at $0.05 an hour.
    "code_execution": _Kind(0.05 / 12, 2000, "code_execution", takes_bound=False),
    "tool_search_tool_regex": _Kind(0, 2000, takes_bound=False),
    "tool_search_tool_bm25": _Kind(0, 2000, takes_bound=False),
    "advisor": _Kind(0, 2000),  # its tokens are billed as a pass of their own
}
_RESPONSES = {
    "web_search": _Kind(0.01, counted_as="web_search"),
    "web_search_preview": _Kind(0.025, counted_as="web_search"),
    "file_search": _Kind(0.0025, counted_as="file_search"),
    "code_interpreter": _Kind(0.03, 2000, "code_interpreter"),
    "mcp": _Kind(0, counted_as="mcp"),
}
_RUN_BY_THE_CALLER = {
    *("function", "custom", "namespace", "bash", "text_editor", "memory", "computer", "computer_use"),
    *("computer_use_preview", "local_shell", "shell", "apply_patch"),
}
_CLAUDE_ON_CLOUDS = {"bedrock": ("tool_search",), "vertex": ("web_search", "tool_search")}
_WEB_SEARCH = {
    "/messages": "web_search_20250305",
    "openrouter": "openrouter:web_search",
    "groq": "browser_search",
}
"""What a bare `web_search` stands for, by API or else by chat backend."""


class _Unfit(Exception):
    """Why a backend cannot take a tool."""


def fitted(tool: ProviderTool, path: str, backend: str, model: str) -> ProviderTool:
    """The tool as it is sent to the API at `path`, with its bound and its fee."""
    kind = tool.definition["type"]
    if tool.definition == {"type": "web_search"}:
        where = path if path in ("/messages", "/responses") else backend
        tool = evolve(tool, definition={"type": _WEB_SEARCH.get(where, kind)})
    try:
        if _DATED.sub("", kind) in _RUN_BY_THE_CALLER:
            raise _Unfit("The vendor does not run it. Write it as a tool of the agent's.")
        if path == "/messages":
            return _for_messages(tool, backend)
        if path == "/responses":
            return _for_responses(tool, backend)
        return _for_chat(tool, backend, model)
    except _Unfit as why:
        raise ConfigError(
            f"{backend}:{model} cannot take the provider tool {kind!r}. {why} "
            'If it is meant for another model, give it backend="NAME".'
        ) from None


def _for_messages(tool: ProviderTool, backend: str) -> ProviderTool:
    sent = dict(tool.definition)
    name = _DATED.sub("", sent["type"])
    if name == sent["type"]:
        raise _Unfit("The Messages API's types end in a date, as web_search_20250305 does.")
    for cloud, taken in _CLAUDE_ON_CLOUDS.items():
        if cloud in backend and not name.startswith(taken):
            raise _Unfit(f"This cloud runs only {' and '.join(taken)}.")
    kind = _MESSAGES.get(name, _Kind(counted_as=name, takes_bound=False))
    sent.setdefault("name", name)
    if name == "web_fetch":
        kind = kind._replace(tokens=sent.setdefault("max_content_tokens", tool.tokens_per_use or kind.tokens))
    if kind.takes_bound or "max_uses" in sent:
        sent["max_uses"] = _uses(tool, sent)
        return _settled(tool, sent, kind, sent["max_uses"])
    if tool.max_uses:
        raise _Unfit("The vendor takes no max_uses for it.")
    return _settled(tool, sent, kind, _ROUNDS)


def _for_responses(tool: ProviderTool, backend: str) -> ProviderTool:
    sent = dict(tool.definition)
    name = re.sub(r"_\d{4}_\d\d_\d\d$", "", sent["type"])
    if _DATED.search(name):
        raise _Unfit("It is a tool of Anthropic's Messages API, and this model uses Responses.")
    if name == "image_generation":
        raise _Unfit("A reply cannot hold an image, so what it makes would be lost.")
    if name == "mcp" and sent.get("require_approval") != "never":
        raise _Unfit('Nobody can approve its calls. Set require_approval to "never", or use the mcp plugin.')
    if name == "code_interpreter":
        sent.setdefault("container", {"type": "auto"})
    kind = _RESPONSES.get(name, _Kind())
    if backend not in ("openai", "azure"):
        kind = kind._replace(usd=None)
    uses = _uses(tool, sent)
    sent.pop("max_uses", None)  # the request's max_tool_calls carries it
    return _settled(tool, sent, kind, uses)


def _for_chat(tool: ProviderTool, backend: str, model: str) -> ProviderTool:
    sent = dict(tool.definition)
    name = sent["type"]
    if backend == "openrouter":
        if not name.startswith("openrouter:"):
            raise _Unfit("OpenRouter's types have a prefix, as openrouter:web_search does.")
        if name not in ("openrouter:web_search", "openrouter:web_fetch"):
            return _settled(tool, sent, _Kind(), tool.max_uses or _ROUNDS)
        given = as_object(sent.get("parameters"))
        sent["parameters"] = given | {"max_uses": (uses := _uses(tool, given))}
        return _settled(tool, sent, _Kind(0.02), uses)  # to reserve: its reply says what the call cost
    if backend == "groq":
        if name not in ("browser_search", "code_interpreter"):
            raise _Unfit("Groq runs browser_search and code_interpreter.")
        return _settled(tool, sent, _Kind(), tool.max_uses or _ROUNDS)
    if backend in ("openai", "azure") and name == "web_search" and "search" in model:
        return _settled(tool, sent, _Kind(0.025), 1)
    if backend == "gemini":
        raise _Unfit(
            "Only Gemini's native API runs tools. Install contrib/agent-pydantic-ai, and use the backend "
            "pydantic-ai-google."
        )
    raise _Unfit(
        'It runs none over chat completions. If it has them elsewhere, set api = "responses", '
        'or in code LLM(settings={"api": "responses"}).'
    )


def _uses(tool: ProviderTool, definition: dict[str, Any]) -> Any:
    written = definition.get("max_uses")
    if tool.max_uses and written not in (None, tool.max_uses):
        raise _Unfit("It has two values for max_uses. Keep one.")
    return (tool.max_uses or DEFAULT_USES) if written is None else written


def _settled(tool: ProviderTool, sent: dict[str, Any], kind: _Kind, uses: int) -> ProviderTool:
    return evolve(
        tool,
        definition=sent,
        max_uses=uses,
        usd_per_use=kind.usd if tool.usd_per_use is None else tool.usd_per_use,
        tokens_per_use=tool.tokens_per_use or kind.tokens,
        counted_as=tool.counted_as or kind.counted_as,
    )


def chat_fields(tools: Sequence[ProviderTool], functions: list[dict[str, Any]]) -> dict[str, Any]:
    """What a chat-completions body says of both kinds of tool. OpenAI's search is a field of its own."""
    fields: dict[str, Any] = {}
    listed = list(functions)
    for tool in tools:
        if tool.definition["type"] == "web_search":
            fields["web_search_options"] = {k: v for k, v in tool.definition.items() if k != "type"}
        else:
            listed.append(tool.definition)
    return fields | {"tools": listed} if listed else fields
