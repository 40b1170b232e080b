"""Messages, questions and events as the page shows them. It blocks: call it off the loop."""

import json
import re
from collections.abc import Mapping
from difflib import unified_diff
from hashlib import sha256
from html import escape
from typing import Any

from minimal_agent import Message, Role
from minimal_agent.llm import ToolCall
from minimal_agent.session import Question
from minimal_agent_plugins._shared.attached import attached_files, typed_text
from minimal_agent_plugins._shared.event_text import describe_inner_call, describe_use
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins._shared.sources import sources_text

from .citations import render_cited
from .literal import approval_html, diff_html, spelt_out
from .markdown import render

MAX_DIFFED_LINES = 1_000
# A fork has no record of how its inherited tools ended, but a failure says so in its result.
_FAILURES = {"tool error": "error", "permission denied": "denied"}
NOTICES = ("run.end", "context.compacted", "history.mended", "threat.flagged")


def message(item: Message, line: int | None = None) -> dict[str, Any]:
    parts = item.content if isinstance(item.content, list) else []
    own: dict[str, Any]
    if item.role is Role.ASSISTANT:
        html = _uses(item) + render_cited(item.text, item.citations or ())
        copied = "\n\n".join(filter(None, [item.text, sources_text(item.citations)]))
        own = {"html": html, "text": copied}
    elif item.role is Role.TOOL:
        text = readable(item.text)
        own = {"text": text, "failure": _FAILURES.get(text.partition(":")[0])}
    else:
        own = {"text": typed_text(item), "files": attached_files(item)}
    return own | {
        "role": item.role,
        "line": line,
        "reasoning": item.reasoning,
        "media": [part for part in parts if part.type != "text"],
        "tool_call_id": item.tool_call_id,
        "calls": [_call(each) for each in item.tool_calls or ()],
    }


def _uses(item: Message) -> str:
    lines = (escape(describe_use(each)) for each in item.provider_tool_uses or ())
    return "".join(f"<p><code>{line}</code></p>" for line in lines)


def _call(call: ToolCall) -> dict[str, Any]:
    rest, diff, content = dict(call.arguments), None, None
    match call.arguments:
        case {"edits": [_, *_] as edits} if all(map(_is_plain_edit, edits)):
            diff = _diff(*("\n⋯\n".join(each[key] for each in edits) for key in ("old_string", "new_string")))
            del rest["edits"]
        case {"old_string": str(old), "new_string": str(new)}:
            diff = _diff(old, new)
            del rest["old_string"], rest["new_string"]
        case {"file_path": str(), "content": str(new)}:
            content = spelt_out(new)  # no diff, since the call does not say what it replaces
            del rest["content"]
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        for name, value in rest.items()
    }
    gist = next((value for value in rest.values() if isinstance(value, str)), "")
    return {
        "id": call.id,
        "name": call.name,
        "gist": spelt_out(gist[:200]),
        "arguments": [(name, spelt_out(text)) for name, text in texts.items()],
        "diff": diff,
        "content": content,
    }


def _is_plain_edit(edit: object) -> bool:
    """Whether a diff shows all that it says."""
    match edit:
        case {"old_string": str(), "new_string": str(), **rest}:
            return not any(rest.values())
    return False


def _diff(old: str, new: str) -> str:
    before, after = old.splitlines(), new.splitlines()
    if max(len(before), len(after)) > MAX_DIFFED_LINES:
        lines = [f"-{line}" for line in before] + [f"+{line}" for line in after]
    else:
        lines = list(unified_diff(before, after, n=MAX_DIFFED_LINES))[3:]
    return diff_html("\n".join(lines))


def question(item: Question) -> dict[str, Any]:
    return {
        "id": item.id,
        "kind": item.kind,
        "tool": item.tool,
        "tool_call_id": item.tool_call_id,
        "agent_id": item.agent_id,
        "html": render(item.text) if item.kind == "question" else approval_html(_request(item)),
        "choices": [(choice, spelt_out(choice)) for choice in item.choices],
        "labels": {choice: spelt_out(label) for choice, label in item.labels.items()},
        "free": item.other or not item.choices,
    }


def _request(item: Question) -> str:
    """Without the last line on what a grant of edits covers, which the buttons' labels say."""
    request, _, last = item.text.rpartition("\n")
    # The label is checked too, since the last line of a command is the model's.
    grants_edits = item.labels.get("session", "").startswith("edits in the workspace")
    return request if grants_edits and last.startswith('"Session" allows all edits') else item.text


def card(kind: str, ts: str, payload: Mapping[str, Any]) -> dict[str, Any] | None:
    """Any event with a `title` and `markdown` is a card. A few others are one-line notices."""
    shown: dict[str, Any]
    match kind, payload:
        case "todos.changed", {"title": str(title), "items": items}:
            shown = {"title": title, "todos": items}
        case _, {"title": str(title), "markdown": str(text)}:
            image = re.fullmatch(r"api/sessions/[\w.-]+/media/[0-9a-f]+", str(payload.get("image")), re.ASCII)
            shown = {
                "title": title,
                "html": render(text) + (f'<img data-stored="{image[0]}" alt="">' if image else ""),
            }
        case _, {"inner_call": dict(call)}:
            shown = {"text": describe_inner_call(call), "bad": call["status"] != "ok"}
        case "run.end", {"status": "cancelled"}:
            shown = {"text": "Stopped."}
        case "run.end", {"status": str(status)} if status not in ("completed", "interrupted"):
            shown = {"text": payload.get("reason") or f"The run ended: {status}.", "bad": True}
        case "context.compacted", {"tokens_before": int(before), "tokens_after": int(after)}:
            shown = {"text": f"Compacted from {before:,} to {after:,} tokens."}
        case "history.mended", {"text": str(text)}:
            shown = {"text": text, "bad": True}
        case "threat.flagged", _:
            shown = {"text": "A tool's result may hold instructions aimed at the model.", "bad": True}
        case _:
            return None
    # A card can arrive twice: from the record, and live.
    return shown | {"id": sha256(json.dumps([ts, shown]).encode()).hexdigest()[:16]}
