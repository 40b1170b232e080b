"""Examples for fine-tuning, in OpenAI's chat format."""

from collections.abc import Iterator
from typing import Any

from minimal_agent import Message, Role
from minimal_agent.llm import ContentPart, FilePart, ImagePart, ToolCall

from .conversation import Conversation, Step
from .encoding import present, to_json, tool_definitions
from .media import Media, MediaFiles

_NO_RESULT = "No result was recorded."
_NOT_JSON = "__raw__"
"""The key under which a tool call keeps arguments that were not a JSON object."""


def to_jsonl(conversation: Conversation, media: MediaFiles) -> str:
    examples = (_example(steps, media) for each in conversation.tree() for steps in _stretches(each))
    return "".join(to_json(example) + "\n" for example in examples if example)


def _stretches(conversation: Conversation) -> Iterator[list[Step]]:
    """Split at each compaction, since the model no longer saw what came before it."""
    steps: list[Step] = []
    for step in conversation.steps:
        if isinstance(step, Step):
            if step.request:
                yield steps
                steps = []
            steps.append(step)
    yield steps


def _is_lesson(step: Step) -> bool:
    """Whether it is a whole, well-formed reply that a model gave in this session."""
    message = step.message
    if message.role is not Role.ASSISTANT or step.is_copied or step.is_made_up:
        return False
    if step.finish_reason in ("length", "content_filter"):
        return False
    calls = message.tool_calls or []
    return bool(message.text or calls) and not any(_NOT_JSON in call.arguments for call in calls)


def _example(steps: list[Step], media: MediaFiles) -> dict[str, Any] | None:
    lessons = [index for index, step in enumerate(steps) if _is_lesson(step)]
    if not lessons:
        return None
    steps = steps[: lessons[-1] + 1]
    first = steps[0] if steps[0].request else next((step for step in steps if step.prompt), None)
    opening = first.request or [Message(role=Role.SYSTEM, content=first.prompt)] if first else []
    messages = [_message(each, media, is_lesson=False) for each in opening]
    for step in steps:
        if step.message.role is Role.TOOL:  # its call was on a damaged line
            continue
        if step.prompt and step is not first:
            messages.append({"role": "system", "content": step.prompt})
        messages.append(_message(step.message, media, _is_lesson(step)))
        if step is not steps[-1]:
            for call in step.message.tool_calls or ():
                missing = Message(role=Role.TOOL, tool_call_id=call.id, content=_NO_RESULT)
                messages.append(_message(step.results.get(call.id, missing), media, is_lesson=False))
    return present(messages=messages, tools=tool_definitions(steps))


def _message(message: Message, media: MediaFiles, is_lesson: bool) -> dict[str, Any]:
    content: str | list[dict[str, Any]] = message.text
    if isinstance(message.content, list) and message.role is Role.USER:
        content = [_part(part) for part in media.parts(message)]
    return present(
        role=message.role.value,
        content=content,
        reasoning_content=message.reasoning if is_lesson and message.reasoning else None,
        tool_calls=[_call(call) for call in message.tool_calls or ()],
        tool_call_id=message.tool_call_id,
        weight=0 if message.role is Role.ASSISTANT and not is_lesson else None,
    )


def _call(call: ToolCall) -> dict[str, Any]:
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": to_json(call.arguments)},
    }


def _part(part: ContentPart | Media) -> dict[str, Any]:
    if not isinstance(part, Media):
        return part.model_dump(exclude_none=True)
    fields = part.part.model_dump(exclude_none=True)
    if isinstance(part.part, ImagePart):
        fields["image_url"]["url"] = part.url
    elif isinstance(part.part, FilePart):
        fields["file"]["file_data"] = part.url
    return fields
