"""Requests in the Responses format."""

from collections.abc import Mapping, Sequence
from typing import Any

from minimal_agent.llm import LLMTool, ModelRequest
from minimal_agent_plugins.models.chat_completions.api import (
    PieceCache,
    as_object,
    dump,
    rewrite_schema,
    supported_options,
    tool_alias,
)
from minimal_agent_plugins.models.vendors import Dialect, nearest_effort

from .items import items

_MISSING = ("stop", "n", "seed", "frequency_penalty", "presence_penalty")


class ResponsesEncoder:
    """Writes the model and tools, then the input, then the options: what changes least comes first."""

    def __init__(self, model: str, owner: Mapping[str, str], dialect: Dialect) -> None:
        self._dialect = dialect
        self._model = model
        self._input = PieceCache(lambda message: dump(items(message, owner))[1:-1])
        self._tools: Sequence[LLMTool] | None = None
        self._head = b""

    def encode(self, request: ModelRequest) -> list[bytes]:
        options = self._options(request)
        if vendors := request.provider_tools:
            options["tools"] = [*(each.definition for each in vendors), *map(_tool, request.tools)]
            uses = sum(each.max_uses or 1 for each in vendors)
            options["max_tool_calls"] = min(uses, options.get("max_tool_calls") or uses)
        if options.keys() & {"model", "tools", "input"}:
            head = {name: value for name, value in self._opening(request).items() if name not in options}
            if "input" in options:
                return [dump(head | options)]
            return [b'{"input":[', *self._input.pieces(request.messages), b"]," + dump(head | options)[1:]]
        if request.tools is not self._tools:
            self._head, self._tools = dump(self._opening(request))[:-1] + b',"input":[', request.tools
        return [self._head, *self._input.pieces(request.messages), b"]," + dump(options)[1:]]

    def _opening(self, request: ModelRequest) -> dict[str, Any]:
        tools = [_tool(each) for each in request.tools]
        return {"model": self._model, "tools": tools} if tools else {"model": self._model}

    def _options(self, request: ModelRequest) -> dict[str, Any]:
        options = supported_options(request, "Responses", _MISSING)
        options["store"] = False
        extra = dict(request.extra)
        include = ["reasoning.encrypted_content"] if self._dialect.encrypts_reasoning else []
        if options.pop("logprobs", None):
            include.append("message.output_text.logprobs")
        if any(each.definition["type"] == "code_interpreter" for each in request.provider_tools):
            include.append("code_interpreter_call.outputs")  # or later turns would not see them
        if include := list(dict.fromkeys([*include, *(extra.pop("include", None) or ())])):
            options["include"] = include
        if "max_tokens" in options:
            options["max_output_tokens"] = options.pop("max_tokens")
        if "tool_choice" in options:
            options["tool_choice"] = _choice(options["tool_choice"])
        if shape := options.pop("response_format", None):
            extra["text"] = {"format": _format(shape), **as_object(extra.get("text"))}
        if effort := nearest_effort(extra.pop("reasoning_effort", None), self._dialect, "responses"):
            extra["reasoning"] = {**as_object(extra.get("reasoning")), "effort": effort}
        if request.stream:
            options["stream"] = True
        return options | extra


def _tool(tool: LLMTool) -> dict[str, Any]:
    return {
        "type": "function",
        "name": tool_alias(tool.name),
        "description": tool.description,
        "parameters": rewrite_schema(tool.parameters, "openai"),
        "strict": False,  # otherwise the API makes every optional argument required
    }


def _choice(choice: Any) -> Any:
    if not isinstance(choice, Mapping):
        return choice
    kind = choice.get("type", "")
    flat = {**choice, **as_object(choice.get(kind))}
    flat.pop(kind, None)
    if "name" in flat:
        flat["name"] = tool_alias(flat["name"])
    if "tools" in flat:
        flat["tools"] = [_choice(each) for each in flat["tools"]]
    return flat


def _format(shape: Mapping[str, Any]) -> dict[str, Any]:
    if "json_schema" not in shape:
        return dict(shape)
    return {"type": "json_schema", "strict": False, **shape["json_schema"]}
