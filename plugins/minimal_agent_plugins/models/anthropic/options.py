"""`LLM.generate`'s options under the names of the Messages API."""

from collections.abc import Mapping
from typing import Any

from minimal_agent.llm import BadRequestError, Endpoint, ModelRequest
from minimal_agent_plugins.models.chat_completions.api import as_object, supported_options, tool_alias
from minimal_agent_plugins.models.chat_completions.structured import told_schema, wanted_schema
from minimal_agent_plugins.models.vendors import dialect_at, nearest_effort

from .output import can_enforce, output_format

BINDING_BETA = "thinking-binding-controls-2026-08-01"

_MISSING = ("n", "seed", "frequency_penalty", "presence_penalty", "logprobs", "top_logprobs")
_LEAST_BUDGET = 1024
_BUDGETS = {
    "minimal": _LEAST_BUDGET,
    "low": 2048,
    "medium": 8192,
    "high": 16384,
    "xhigh": 24576,
    "max": 24576,
}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


def body_options(request: ModelRequest, endpoint: Endpoint) -> dict[str, Any]:
    options, extra = supported_options(request, "Messages", _MISSING), dict(request.extra)
    dialect, output = dialect_at(endpoint), dict[str, Any]()
    usual = dialect.output_limit or 8192 + as_object(extra.get("thinking")).get("budget_tokens", 0)
    options.setdefault("max_tokens", endpoint.max_output_tokens or usual)
    if stop := options.pop("stop", None):
        options["stop_sequences"] = [stop] if isinstance(stop, str) else list(stop)
    if user := options.pop("user", None):
        options["metadata"] = {"user_id": user}
    if choice := _choice(options.pop("tool_choice", None), options.pop("parallel_tool_calls", True)):
        options["tool_choice"] = choice
    if (schema := wanted_schema(request)) and (dialect.output_format is False or not can_enforce(schema)):
        # The model is only told. Whoever asked still checks the answer.
        del options["response_format"]
        options["system"] = told_schema(request)[0].text
    if shape := output_format(options.pop("response_format", {})):
        output["format"] = shape
    if (effort := nearest_effort(extra.pop("reasoning_effort", None), dialect, "messages")) == "none":
        options["thinking"] = {"type": dialect.thinking_off}
    elif effort and dialect.adaptive_thinking:
        options["thinking"] = {"type": "adaptive", "display": "summarized"}
        output["effort"] = effort
    elif effort and "thinking" not in extra:
        limit = extra.get("max_tokens") or options["max_tokens"]
        options["thinking"] = {"type": "enabled", "budget_tokens": _budget(effort, limit)}
    if output := output | as_object(extra.pop("output_config", None)):
        options["output_config"] = output
    if request.stream:
        options["stream"] = True
    return options | extra


def _budget(effort: str, limit: int) -> int:
    if effort not in _BUDGETS:
        raise BadRequestError(f"The effort {effort!r} is unknown. Use one of: none, {', '.join(_BUDGETS)}.")
    if limit <= _LEAST_BUDGET:
        raise BadRequestError(
            f"Thinking needs an output limit over {_LEAST_BUDGET}, and this call's is {limit}. "
            "Raise max_tokens or the budget's cap, or set the effort to none."
        )
    return max(_LEAST_BUDGET, min(_BUDGETS[effort], limit * 3 // 4))


def _choice(choice: str | Mapping[str, Any] | None, parallel: bool) -> dict[str, Any] | None:
    if choice is None and parallel:
        return None
    made: dict[str, Any]
    if not isinstance(choice, Mapping):
        made = {"type": _CHOICES.get(choice or "auto")}
    elif name := as_object(choice.get("function")).get("name") or choice.get("name"):
        made = {"type": "tool", "name": tool_alias(name)}
    else:
        made = dict(choice)
    if made.get("type") not in ("auto", "none", "any", "tool"):
        raise BadRequestError(
            "The Messages API has no such tool_choice. Use auto, none, required or one function."
        )
    return made if parallel or made["type"] == "none" else made | {"disable_parallel_tool_use": True}
