"""Harbor's Agent Trajectory Interchange Format."""

import mimetypes
from base64 import b64encode
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from minimal_agent import Message, Role
from minimal_agent.llm import FilePart, ImagePart, TextPart

from .conversation import Compaction, Conversation, Step
from .encoding import present, to_json, tool_definitions
from .media import Media, MediaFiles, address_of

_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_AUDIO = ("audio/wav", "audio/mp3", "audio/mpeg", "audio/aac", "audio/ogg", "audio/flac")
_NOTES = "final_metrics is all that was spent, with sub-agents, summaries, failed calls and rewound runs."


def to_atif(conversation: Conversation, media: MediaFiles) -> str:
    trajectory = _trajectory(conversation, media, conversation.id, version("minimal-agent"))
    if media.files and not media.folder:
        inline = {name: b64encode(data).decode() for name, data in media.files.items()}
        trajectory.setdefault("extra", {})["media"] = inline
    return to_json(trajectory, indent=2) + "\n"


def _trajectory(
    conversation: Conversation, media: MediaFiles, session_id: str, release: str
) -> dict[str, Any]:
    meta, usage = conversation.meta, conversation.usage
    steps = _steps(conversation, media)
    totals = present(total_steps=len(steps))
    if usage:
        totals |= present(
            total_prompt_tokens=usage.prompt_tokens,
            total_completion_tokens=usage.completion_tokens,
            total_cached_tokens=usage.cached_tokens,
            total_cost_usd=usage.cost_usd,
            extra=present(reasoning_tokens=usage.reasoning_tokens, estimated=usage.estimated or None),
        )
    return present(
        schema_version="ATIF-v1.8",
        session_id=session_id,
        trajectory_id=conversation.id,
        agent=present(
            name="minimal-agent",
            version=release,
            model_name=meta.get("model"),
            tool_definitions=tool_definitions(conversation.replies),
            extra=present(**{key: meta.get(key) for key in ("agent", "backend", "spawned_by")}),
        ),
        steps=[{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        notes=_NOTES,
        final_metrics=totals,
        extra=present(
            status=meta.get("status"),
            forked_from=meta.get("forked_from"),
            rewound_messages=conversation.rewound or None,
        ),
        subagent_trajectories=[
            _trajectory(each, media, session_id, release) for each in conversation.children
        ],
    )


def _steps(conversation: Conversation, media: MediaFiles) -> list[dict[str, Any]]:
    first = next((step for step in conversation.replies if step.prompt), None)
    steps: list[dict[str, Any]] = [{"source": "system", "message": first.prompt}] if first else []
    for step in conversation.steps:
        if isinstance(step, Compaction):
            steps.append(_compaction(step))
            continue
        if step.prompt and step is not first:
            steps.append({"source": "system", "message": step.prompt})
        role = step.message.role
        common = present(
            timestamp=step.timestamp,
            source={Role.USER: "user", Role.ASSISTANT: "agent"}.get(role, "system"),
            message=_content(step.message, media),
            is_copied_context=step.is_copied or None,
        )
        steps.append(common | _reply(step, media) if role is Role.ASSISTANT else common)
    return steps


def _compaction(step: Compaction) -> dict[str, Any]:
    return present(
        source="system",
        message=str(step),
        observation={"results": [{"content": step.summary}]} if step.summary else None,
        extra={"context_management": {"type": "compaction" if step.summary else "pruning"}},
    )


def _reply(step: Step, media: MediaFiles) -> dict[str, Any]:
    message, usage = step.message, step.usage
    calls = message.tool_calls or []
    references: dict[str | None, list[dict[str, str]]] = {}
    for child in step.children:
        references.setdefault(child.parent.get("tool_call_id"), []).append({"trajectory_id": child.id})
    results = [
        present(
            source_call_id=call.id,
            content=_content(step.results[call.id], media) if call.id in step.results else None,
            subagent_trajectory_ref=references.pop(call.id, None),
            extra=step.outcomes.get(call.id),
        )
        for call in calls
        if call.id in step.results or call.id in references
    ]
    results += [{"subagent_trajectory_ref": each} for each in references.values()]
    metrics = None
    if usage and not step.is_made_up:
        named = {"prompt_tokens", "completion_tokens", "cached_tokens", "cost_usd"}
        rest = usage.model_dump(exclude={*named, "total_tokens"}, exclude_none=True)
        metrics = present(**usage.model_dump(include=named), extra=rest)
    return present(
        model_name=step.model,
        reasoning_content=None if step.is_made_up else message.reasoning or None,
        tool_calls=[{"tool_call_id": c.id, "function_name": c.name, "arguments": c.arguments} for c in calls],
        observation=present(results=results),
        metrics=metrics,
        llm_call_count=0 if step.is_made_up else 1 if step.call_id else None,
        extra=present(
            call_id=step.call_id,
            finish_reason=step.finish_reason,
            **message.model_dump(include={"citations", "provider_tool_uses"}),
        ),
    )


def _content(message: Message, media: MediaFiles) -> str | list[dict[str, Any]]:
    if not isinstance(message.content, list) or not message.content:
        return message.text
    parts: list[dict[str, Any]] = []
    for part in media.parts(message):
        if isinstance(part, TextPart):
            parts.append({"type": "text", "text": part.text})
            continue
        name = None
        if isinstance(part, Media):
            kind, path, is_reachable = part.type, media.path_of(part), bool(media.folder)
            name = part.part.file.filename if isinstance(part.part, FilePart) else None
        else:
            path = address_of(part)
            kind = mimetypes.guess_type(urlsplit(path).path)[0] or part.type
            is_reachable = isinstance(part, ImagePart) and "://" in path
        # ATIF takes only these types, and only by path or link.
        if is_reachable and kind in (*_IMAGES, *_AUDIO):
            parts.append({"type": kind.partition("/")[0], "source": {"media_type": kind, "path": path}})
        else:
            parts.append({"type": "text", "text": f"[{name or kind}: {path}]"})
    return parts
