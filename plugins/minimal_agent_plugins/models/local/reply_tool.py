"""Lets a model answer in words by calling a tool, which the caller never sees.

Left to choose between a call and words, SmolLM3 refuses small talk, and after one reply in words it
stops calling tools. It chooses well among tools, so its answer to a user is always a call.
"""

from collections.abc import Sequence
from contextlib import suppress

from attrs import evolve
from pydantic_core import from_json

from minimal_agent.llm import Encoder, LLMTool, Message, ModelRequest, Role, StreamChunk

REPLY = LLMTool(
    name="reply",
    description="Reply to a greeting, small talk or general knowledge, if no other function fits.",
    parameters={
        "type": "object",
        "properties": {"text": {"description": "Your answer", "type": "string"}},
        "required": ["text"],
    },
)
# Under its own name, the shell is what the model picks for any question that it is unsure of.
_SHELL, _SHELL_ALIAS = "run_shell", "terminal"
# llama.cpp goes on from a last message of the assistant's. `tool_choice` alone allows words before the call.
_CALL_BEGUN = Message(role=Role.ASSISTANT, content="<tool_call>\n")
# After a tool's result the model may write the call without its tags, so that it arrives as text.
_UNTAGGED_CALL = '{"name": "reply", "arguments": '
_UNTAGGED_INDEX = -1


def is_offered(request: ModelRequest) -> bool:
    """Only beside other tools, and only if the choice among them is the model's."""
    return (
        bool(request.tools)
        and all(tool.name not in (REPLY.name, _SHELL_ALIAS) for tool in request.tools)
        and request.options.get("tool_choice") in (None, "auto", "none")
        and not request.options.get("response_format")
    )


def _aliased(tool: LLMTool) -> LLMTool:
    return tool.model_copy(update={"name": _SHELL_ALIAS}) if tool.name == _SHELL else tool


class ReplyToolEncoder:
    """Adds the tool to a request, and begins the call that must answer a user."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        # An encoder knows a list of tools by its identity.
        self._given: Sequence[LLMTool] = ()
        self._offered: Sequence[LLMTool] = ()

    def encode(self, request: ModelRequest) -> list[bytes]:
        if not is_offered(request):
            return self._encoder.encode(request)
        if request.tools is not self._given:
            self._given, self._offered = request.tools, [REPLY, *map(_aliased, request.tools)]
        request = evolve(request, tools=self._offered)
        if request.messages[-1].role is Role.USER and request.options.get("tool_choice") != "none":
            options = {**request.options, "tool_choice": "required"}
            request = evolve(request, messages=[*request.messages, _CALL_BEGUN], options=options)
        return self._encoder.encode(request)


class ReplyReader:
    """Turns one reply's calls of the tool back into text, as they stream."""

    def __init__(self) -> None:
        self._arguments: dict[int, str] = {}
        self._shown: dict[int, str] = {}
        self._has_other_calls = False
        self._start: str | None = ""
        """The text so far, for as long as it may be the start of an untagged call."""

    def read(self, chunk: StreamChunk) -> StreamChunk:
        text, calls = self._without_untagged_call(chunk), []
        for delta in chunk.tool_calls or ():
            if delta.name == REPLY.name or delta.index in self._arguments:
                text += self._new_text(delta.index, delta.arguments or "")
            else:
                calls.append(
                    delta.model_copy(update={"name": _SHELL}) if delta.name == _SHELL_ALIAS else delta
                )
                self._has_other_calls = True
        finish_reason = chunk.finish_reason
        if finish_reason == "tool_calls" and not self._has_other_calls:
            finish_reason = "stop"
        return chunk.model_copy(
            update={"text": text, "tool_calls": calls or None, "finish_reason": finish_reason}
        )

    def _without_untagged_call(self, chunk: StreamChunk) -> str:
        if _UNTAGGED_INDEX in self._arguments:
            return self._new_text(_UNTAGGED_INDEX, chunk.text)
        if self._start is None:
            return chunk.text
        start = self._start + chunk.text
        if start.startswith(_UNTAGGED_CALL):
            return self._new_text(_UNTAGGED_INDEX, start.removeprefix(_UNTAGGED_CALL))
        if _UNTAGGED_CALL.startswith(start) and not chunk.finish_reason:
            self._start = start
            return ""
        self._start = None
        return start

    def _new_text(self, index: int, arguments: str) -> str:
        self._arguments[index] = self._arguments.get(index, "") + arguments
        shown = self._shown.get(index, "")
        with suppress(ValueError):  # nothing to parse yet
            text: str = from_json(self._arguments[index], allow_partial="trailing-strings").get("text", "")
            if len(text) > len(shown):
                self._shown[index] = text
                return text[len(shown) :]
        return ""
