"""Requests in the Messages format."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from minimal_agent.llm import Endpoint, LLMTool, Message, ModelRequest, Role
from minimal_agent.plugins import shared_prefix
from minimal_agent_plugins.models.chat_completions.api import as_object, dump, rewrite_schema, tool_alias
from minimal_agent_plugins.models.vendors import dialect_at

from .blocks import blocks, is_thinking, layout_of
from .options import body_options
from .pairs import paired

_CACHE = {"cache_control": {"type": "ephemeral"}}
_BREAKPOINT = b"," + dump(_CACHE)[1:-1]
_DROP_STALE = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}


class MessagesEncoder:
    """A message's piece leaves its last block open, and the next piece closes it.

    So a cache breakpoint is a small piece between two others, which stay the same as it moves on, and a
    batch's results share one user turn.
    """

    def __init__(self, endpoint: Endpoint, owner: Mapping[str, str]) -> None:
        self._endpoint, self._owner = endpoint, owner
        self._binds = dialect_at(endpoint).binds_thinking
        self._thinks = True
        self._messages: list[Message] = []
        self._pieces: list[bytes] = []
        self._head: tuple[Sequence[LLMTool], object, bytes] | None = None

    def encode(self, request: ModelRequest) -> list[bytes]:
        options = body_options(request, self._endpoint)
        messages, system = request.messages, ""
        if messages and messages[0].role is Role.SYSTEM:
            system, messages = messages[0].text, messages[1:]
        messages = paired(messages, self._owner, can_go_on=bool(request.provider_tools))
        if request.provider_tools:
            options = self._vendors_fields(request, messages) | options
        self._settle_thinking(options, messages)
        cached = "cache_control" not in options
        if not options.get("cache_control"):
            options.pop("cache_control", None)
        replaced = {name: options.pop(name) for name in ("model", "tools", "system") if name in options}
        if "messages" in options:
            return [dump(self._opening(request.tools, system, cached) | replaced | options)]
        key = system, cached, replaced
        if not (self._head and self._head[0] is request.tools and self._head[1] == key):
            opening = dump(self._opening(request.tools, system, cached) | replaced)
            self._head = request.tools, key, opening[:-1] + b',"messages":['
        pieces = [self._head[2], *self._encoded(messages)]
        # Writing to the cache costs extra, and a lone question is not asked again.
        if cached and (request.tools or request.provider_tools or len(messages) > 1):
            for position in _turn_ends(messages):
                pieces.insert(position + 2, _BREAKPOINT)
        return [*pieces, (b"}]}]," if messages else b"],") + dump(options)[1:]]

    def _vendors_fields(self, request: ModelRequest, messages: list[Message]) -> dict[str, Any]:
        """Names must differ, so the vendor's web_search takes the place of a plugin's."""
        vendors = [each.definition for each in request.provider_tools]
        names = {each["name"] for each in vendors}
        fields: dict[str, Any] = {
            "tools": [*vendors, *(_tool(each) for each in request.tools if each.name not in names)]
        }
        for message in reversed(messages):
            opaque = message.opaque or {}
            if "container" in opaque and self._owner.items() <= opaque.items():
                return fields | ({"container": id} if (id := _unexpired(opaque["container"])) else {})
        return fields

    def _settle_thinking(self, options: dict[str, Any], messages: list[Message]) -> None:
        thinking = as_object(options.get("thinking"))
        if (thinks := thinking.get("type") != "disabled") != self._thinks:
            self._thinks, self._messages, self._pieces = thinks, [], []
        # Compaction and a new prompt change what old thinking was signed with, which is a 400 by default.
        if self._binds and thinks and (thinking or any(map(self._has_thinking, messages))):
            options["thinking"] = {"type": "adaptive", **_DROP_STALE, **thinking}

    def _has_thinking(self, message: Message) -> bool:
        return any(map(is_thinking, layout_of(message, self._owner)))

    def _opening(self, tools: Sequence[LLMTool], system: str, cached: bool) -> dict[str, Any]:
        opening: dict[str, Any] = {"model": self._endpoint.model}
        if tools:
            opening["tools"] = [_tool(each) for each in tools]
        if system.strip():
            opening["system"] = [{"type": "text", "text": system}]
        if cached and (fixed := opening.get("system") or opening.get("tools")):
            fixed[-1] |= _CACHE
        return opening

    def _encoded(self, messages: list[Message]) -> list[bytes]:
        kept = shared_prefix(self._messages, messages)
        moved = {
            (id(self._messages[at]), _joint(self._messages, at)): self._pieces[at]
            for at in range(kept, len(self._messages))
        }
        added = []
        for at, message in enumerate(messages[kept:], kept):
            joint = _joint(messages, at)
            piece = moved.get((id(message), joint))
            added.append(piece or joint + dump(blocks(message, self._owner, thinks=self._thinks))[1:-2])
        self._messages[kept:], self._pieces[kept:] = messages[kept:], added
        return self._pieces


def _unexpired(container: dict[str, Any]) -> object:
    """The id of the sandbox that earlier code ran in, while it lasts."""
    try:
        return (
            container["id"] if datetime.fromisoformat(container["expires_at"]) > datetime.now(UTC) else None
        )
    except (KeyError, TypeError, ValueError):
        return None


def _joint(messages: list[Message], at: int) -> bytes:
    """What stands between the open block before a message and its own first block."""
    replies = messages[at].role is Role.ASSISTANT
    if at and replies == (messages[at - 1].role is Role.ASSISTANT):
        return b"},"
    return b'%b{"role":"%b","content":[' % (b"}]}," if at else b"", b"assistant" if replies else b"user")


def _turn_ends(messages: list[Message]) -> list[int]:
    """Where the last two user turns end, latest first.

    The earlier is where the previous request ended. The API looks back only 20 blocks for that by itself.
    """
    ends: list[int] = []
    for at in reversed(range(len(messages))):
        last = at + 1 == len(messages) or messages[at + 1].role is Role.ASSISTANT
        if last and messages[at].role is not Role.ASSISTANT:
            ends.append(at)
            if len(ends) == 2:
                break
    return ends


def _tool(tool: LLMTool) -> dict[str, Any]:
    schema = rewrite_schema(tool.parameters, "anthropic")
    return {"name": tool_alias(tool.name), "description": tool.description, "input_schema": schema}
