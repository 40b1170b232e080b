"""A session's conversation, as part of the HTML report."""

import json
from xml.etree.ElementTree import Element

from minimal_agent import Message, MinimalAgentError, Role
from minimal_agent.audit import Source
from minimal_agent_plugins._shared.fencing import readable

from ..redaction import Redactor
from .markup import add

MAX_SHOWN = 10_000


def add_transcript(parent: Element, folder: str, redactor: Redactor | None) -> None:
    """The messages of the session in `folder`, and then those of its sub-agents."""
    try:
        root, *children = Source.of(folder).tree()
        _add_messages(parent, root, redactor)
        for child in children:
            details = add(parent, "details")
            add(details, "summary", f"Sub-agent {child.directory.name}")
            _add_messages(details, child, redactor)
    except (MinimalAgentError, OSError) as error:
        add(parent, "p", f"The session cannot be read. {error}")


def _add_messages(parent: Element, source: Source, redactor: Redactor | None) -> None:
    tools: dict[str | None, str] = {}
    messages = list(source.log.lines)
    for message in redactor.within(messages) if redactor else messages:
        if message is None:
            add(parent, "p", "A line of the transcript is damaged.", "dim")
            continue
        box = add(parent, "div", css=f"message {message.role}")
        is_result = message.role is Role.TOOL
        add(box, "div", f"result of {tools.get(message.tool_call_id)}" if is_result else message.role, "dim")
        if text := _text(message):
            add(box, "pre", _cut(readable(text) if is_result else text))
        for call in message.tool_calls or ():
            tools[call.id] = call.name
            add(box, "pre", _cut(f"→ {call.name} {json.dumps(call.arguments, ensure_ascii=False)}"))


def _text(message: Message) -> str:
    parts = message.content if isinstance(message.content, list) else []
    return " ".join([message.text, *(f"[{part.type}]" for part in parts if part.type != "text")])


def _cut(text: str) -> str:
    if len(text) <= MAX_SHOWN:
        return text
    half = MAX_SHOWN // 2
    return f"{text[:half]}\n[{len(text) - MAX_SHOWN:,} characters left out]\n{text[-half:]}"
