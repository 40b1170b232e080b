"""Vendors' own tools, which pydantic-ai calls native: offering them, their fees, and what they did."""

from typing import Any

from attrs import evolve
from pydantic_ai import messages as theirs
from pydantic_ai.models import Model
from pydantic_ai.native_tools import AbstractNativeTool, CodeExecutionTool, WebFetchTool, WebSearchTool

from minimal_agent import ConfigError
from minimal_agent.llm import Citation, ProviderTool, ProviderToolUse

_KINDS: dict[str, type[AbstractNativeTool]] = {
    "web_search": WebSearchTool,
    "web_fetch": WebFetchTool,
    "code_execution": CodeExecutionTool,
}
_GOOGLES_NAMES = {"google_search": "web_search", "url_context": "web_fetch"}
_USD_PER_QUERY, _USD_PER_GROUNDED_PROMPT = 0.014, 0.035
_ASSUMED_USES = 10


def fitted(tool: ProviderTool, model: Model) -> ProviderTool:
    """The tool with its bound and its fee. Only Google's fees are known."""
    given = tool.definition["type"]
    kind = _GOOGLES_NAMES.get(given, given)
    sent: dict[str, Any] = tool.definition | {"type": kind}
    refusal = f"{model.model_name} cannot take the provider tool {given!r}"
    taken = [name for name, each in _KINDS.items() if each in model.profile.get("supported_native_tools", ())]
    if kind not in taken:
        raise ConfigError(f"{refusal}. Through pydantic-ai it runs: {', '.join(taken) or 'none'}.")
    uses, fee = tool.max_uses or sent.get("max_uses") or _ASSUMED_USES, None
    if model.system.startswith("google"):
        if len(sent) > 1:
            raise ConfigError(f"{refusal}: Gemini would ignore {min(sent.keys() - {'type'})!r}.")
        fee = 0.0
        if kind == "web_search":
            per_prompt = model.profile.get("google_web_search_billed_per_prompt")
            uses, fee = (1, _USD_PER_GROUNDED_PROMPT) if per_prompt else (uses, _USD_PER_QUERY)
    elif tool.max_uses and kind != "code_execution":
        sent["max_uses"] = uses
    try:
        native_tool(sent)
    except TypeError as error:
        raise ConfigError(f"{refusal}: {error}.") from None
    return evolve(
        tool,
        definition=sent,
        max_uses=uses,
        usd_per_use=fee if tool.usd_per_use is None else tool.usd_per_use,
        tokens_per_use=tool.tokens_per_use or (2000 if kind == "code_execution" else 16_000),
        counted_as=kind,
    )


def native_tool(definition: dict[str, Any]) -> AbstractNativeTool:
    return _KINDS[definition["type"]](**{key: value for key, value in definition.items() if key != "type"})


def uses(response: theirs.ModelResponse) -> list[ProviderToolUse]:
    parts = response.parts
    errors = {
        each.tool_call_id: _failure(each) for each in parts if isinstance(each, theirs.NativeToolReturnPart)
    }
    return [
        ProviderToolUse(
            name=each.tool_name,
            id=each.tool_call_id,
            input=each.args_as_dict(),
            error=errors.get(each.tool_call_id),
        )
        for each in parts
        if isinstance(each, theirs.NativeToolCallPart)
    ]


def _failure(result: theirs.NativeToolReturnPart) -> str | None:
    content = result.content if isinstance(result.content, dict) else {}
    if content.get("outcome") not in (None, "OUTCOME_OK"):
        return str(content["outcome"])
    if content.get("error_code"):
        return str(content["error_code"])
    return "failed" if "failed" in (result.outcome, content.get("status")) else None


def citations(response: theirs.ModelResponse) -> list[Citation]:
    found, offset = [], 0
    for part in response.parts:
        if not isinstance(part, theirs.TextPart):
            continue
        for cited in part.citations or ():
            found += [
                Citation(
                    url=getattr(source, "url", None),
                    title=source.title,
                    quote="\n".join(source.excerpts) or None,
                    start=offset + cited.anchor.start if cited.anchor else None,
                    end=offset + cited.anchor.end if cited.anchor else None,
                )
                for source in cited.sources
            ]
        offset += len(part.content)
    return found
