"""A session for a person to read."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote

from minimal_agent import Message, Role
from minimal_agent.cli import markdown_block, markdown_code, printable
from minimal_agent.llm import TextPart
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.usage_text import describe_usage

from .conversation import Compaction, Conversation, Step
from .media import Media, MediaFiles, address_of

# HTML, an image, a link's definition, or a link that is not to the web.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|!\[|\]:|\]\((?!https?://)")


def to_markdown(conversation: Conversation, media: MediaFiles) -> str:
    blocks = (block for each in conversation.tree() for block in _conversation(each, media))
    return printable("\n\n".join(blocks)) + "\n"


def _conversation(conversation: Conversation, media: MediaFiles) -> Iterator[str]:
    meta = conversation.meta
    yield f"# {'Sub-agent' if 'agent_id' in meta else 'Session'} {markdown_code(conversation.id)}"
    labels = {"model": "Model", "created_at": "Started", "status": "Status", "forked_from": "A fork of"}
    facts = [f"- {label}: {markdown_code(meta[key])}" for key, label in labels.items() if meta.get(key)]
    if conversation.usage:
        facts.append(f"- Spent in all: {describe_usage(conversation.usage)}")
    if conversation.rewound:
        facts.append(f"- Left out: {conversation.rewound} rewound message(s)")
    yield "\n".join(facts)
    first = next((step for step in conversation.replies if step.prompt), None)
    if first:
        yield _folded("System prompt", first.prompt or "")
    for step in conversation.steps:
        if isinstance(step, Compaction):
            yield "## Compaction"
            yield _quoted(step.summary) if step.summary else str(step)
            continue
        if step.prompt and step is not first:
            yield _folded("New system prompt", step.prompt)
        yield from _step(step, media)


def _step(step: Step, media: MediaFiles) -> Iterator[str]:
    message = step.message
    yield f"## {message.role.value.capitalize()}"
    facts = [markdown_code(step.model)] if step.model else []
    facts += [describe_usage(step.usage)] if step.usage else []
    facts += ["made up by middleware"] if step.is_made_up else []
    if facts:
        yield ", ".join(facts)
    if message.reasoning:
        yield _folded("Reasoning", message.reasoning)
    for use in message.provider_tool_uses or ():
        asked = use.query or json.dumps(use.input)
        yield f"The provider ran {markdown_code(use.name)}: {markdown_code(asked)}"
    yield from _content(message, media)
    for citation in message.citations or ():
        yield f"Source: {markdown_code(citation.url or citation.title or '', 2000)}"
    for call in message.tool_calls or ():
        outcome = step.outcomes.get(call.id, {})
        yield f"### Tool {markdown_code(call.name)}"
        yield _json(call.arguments)
        if "changed_to" in outcome:
            yield from ("Middleware changed it to:", _json(outcome["changed_to"]))
        if call.id not in step.results:
            yield "It has no result."
            continue
        status = "made up by middleware" if outcome.get("made_up") else outcome.get("status")
        yield f"Result ({status}):" if status else "Result:"
        yield from _content(step.results[call.id], media)
    for child in step.children:
        yield f"Sub-agent {markdown_code(child.id)} worked on this. Its conversation is below."


def _content(message: Message, media: MediaFiles) -> Iterator[str]:
    for part in media.parts(message):
        if isinstance(part, Media):
            target = quote(media.path_of(part)) if media.folder else quote(part.url, safe=":/;,+=")
            yield f"![image]({target})" if part.type.startswith("image/") else f"[Attachment]({target})"
        elif not isinstance(part, TextPart):
            yield f"Attachment: {markdown_code(address_of(part), 2000)}"
        elif message.role is Role.TOOL:
            yield markdown_block(readable(part.text))
        elif part.text:
            yield _quoted(part.text)


def _quoted(text: str) -> str:
    """In a quote, no heading or open code block reaches past its message."""
    text = printable(text)
    if _ACTIVE.search(text):
        return markdown_block(text)
    return "\n".join(f"> {line}" if line else ">" for line in text.split("\n"))


def _folded(title: str, text: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{markdown_block(text)}\n\n</details>"


def _json(value: object) -> str:
    return markdown_block(json.dumps(value, ensure_ascii=False, indent=2), "json")
