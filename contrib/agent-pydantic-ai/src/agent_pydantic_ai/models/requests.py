"""A request, in pydantic-ai's terms."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any, cast

from pydantic_ai import messages as theirs
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from minimal_agent import ConfigError
from minimal_agent.llm import (
    AudioPart,
    BadRequestError,
    ContentPart,
    ImagePart,
    Message,
    ModelRequest,
    Role,
    TextPart,
)

from .native import native_tool
from .provider import VENDORS

_ALIAS_LENGTH = 64


def tool_alias(name: str) -> str:
    """A tool's name in a form that every vendor takes."""
    legal = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    if legal == name and len(name) <= _ALIAS_LENGTH:
        return name
    return f"{legal[: _ALIAS_LENGTH - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def messages(request: ModelRequest, owner: Mapping[str, str]) -> list[theirs.ModelMessage]:
    result: list[theirs.ModelMessage] = []
    asked: list[theirs.ModelRequestPart] = []
    names: dict[str | None, str] = {}
    for message in request.messages:
        if message.role == Role.ASSISTANT:
            if asked:
                result.append(theirs.ModelRequest(asked))
            result.append(_response(message, owner))
            asked, names = [], {call.id: tool_alias(call.name) for call in message.tool_calls or ()}
        elif message.role == Role.SYSTEM:
            asked.append(theirs.SystemPromptPart(_whole(message.text)))
        elif message.role == Role.TOOL:
            call_id = message.tool_call_id or ""
            asked.append(theirs.ToolReturnPart(names[call_id], _content(message), call_id))
        else:
            asked.append(theirs.UserPromptPart(_content(message)))
    return [*result, theirs.ModelRequest(asked)] if asked else result


def _whole(text: str) -> str:
    """Without lone surrogates, which UTF-8 cannot hold."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _content(message: Message) -> str | list[theirs.UserContent]:
    if isinstance(message.content, list) and not all(isinstance(each, TextPart) for each in message.content):
        return [_part(each) for each in message.content]
    return _whole(message.text)


def _part(part: ContentPart) -> theirs.UserContent:
    if isinstance(part, TextPart):
        return _whole(part.text)
    if isinstance(part, ImagePart):
        url = part.image_url.url
        if not url.startswith("data:"):
            return theirs.ImageUrl(url)
    elif isinstance(part, AudioPart):
        kind = part.input_audio.format.replace("mp3", "mpeg")
        url = f"data:audio/{kind};base64,{part.input_audio.data}"
    else:
        url = part.file.file_data or ""
    try:
        return theirs.BinaryContent.from_data_uri(url)
    except ValueError:
        raise BadRequestError("An image, audio or file attachment is not a base64 data: URL.") from None


def _response(message: Message, owner: Mapping[str, str]) -> theirs.ModelResponse:
    text = _whole(message.text)
    calls = [
        {
            "part_kind": "tool-call",
            "tool_name": tool_alias(each.name),
            "args": each.arguments,
            "tool_call_id": each.id,
        }
        for each in message.tool_calls or ()
    ]
    kept = message.opaque or {}
    if not owner.items() <= kept.items():
        kept = {}
    parts = list(_laid_out(kept.get("parts", []), text, calls))
    response = {"kind": "response", "parts": parts, "provider_name": kept.get("provider_name")}
    if kept:
        response["model_name"] = kept["model_name"]
    return cast(theirs.ModelResponse, theirs.ModelMessagesTypeAdapter.validate_python([response])[0])


def _laid_out(kept: list[dict[str, Any]], text: str, calls: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """The reply's parts in their order, with their signatures.

    The text and the calls are the message's own, so that a projection's changes to them hold.
    """
    texts_left = sum(part["part_kind"] == "text" for part in kept)
    if text and not texts_left:
        yield {"part_kind": "text", "content": text}
    for part in kept:
        if part["part_kind"] == "text":
            texts_left -= 1
            end = part["length"] if texts_left else len(text)
            yield {name: value for name, value in part.items() if name != "length"} | {"content": text[:end]}
            text = text[end:]
        elif part["part_kind"] != "tool-call":
            yield part
        elif calls:
            yield part | calls.pop(0)
    yield from calls


def parameters(request: ModelRequest, model: Model) -> ModelRequestParameters:
    tools = [
        ToolDefinition(
            name=tool_alias(tool.name),
            description=tool.description or None,
            parameters_json_schema=tool.parameters,
        )
        for tool in request.tools
    ]
    native = [native_tool(each.definition) for each in request.provider_tools]
    form = request.options.get("response_format") or {"type": "text"}
    if form.get("type") == "text":
        return ModelRequestParameters(function_tools=tools, native_tools=native)
    wanted = form.get("json_schema", {})
    is_native = wanted and model.profile.get("supports_json_schema_output")
    return ModelRequestParameters(
        function_tools=tools,
        native_tools=native,
        output_mode="native" if is_native else "prompted",
        output_object=OutputObjectDefinition(
            wanted.get("schema", {"type": "object"}), name=wanted.get("name"), strict=wanted.get("strict")
        ),
    )


def settings(request: ModelRequest, headers: Mapping[str, str]) -> ModelSettings:
    """`extra` holds pydantic-ai's own settings, since that library writes the body."""
    given = {**request.options, **request.extra}
    given.pop("response_format", None)
    if stop := given.pop("stop", None):
        given["stop_sequences"] = [stop] if isinstance(stop, str) else list(stop)
    if effort := given.pop("reasoning_effort", None):
        given["thinking"] = False if effort == "none" else effort
    choice = given.get("tool_choice")
    if isinstance(choice, Mapping):
        given["tool_choice"] = [tool_alias(choice.get("function", choice)["name"])]
    elif isinstance(choice, str) and choice not in ("auto", "none", "required"):
        given["tool_choice"] = [tool_alias(choice)]
    if headers:
        given["extra_headers"] = {**headers, **given.get("extra_headers", {})}
    for name in given:
        if name not in ModelSettings.__annotations__ and name.partition("_")[0] not in VENDORS:
            raise ConfigError(
                f"pydantic-ai has no setting {name!r}, and would drop it. Use a name from its ModelSettings, "
                "or a vendor's own, such as google_safety_settings."
            )
    return cast(ModelSettings, given)
