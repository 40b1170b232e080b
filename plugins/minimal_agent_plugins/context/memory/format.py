"""A memory's text: markdown, under optional frontmatter."""

import json
import re
import unicodedata
from collections.abc import Mapping

from minimal_agent_plugins._shared.text import sendable

MAX_BYTES = 64 * 1024
MAX_DESCRIPTION = 200

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_DESCRIPTION = re.compile(
    r"^description[ \t]*:[ \t]*(?:[>|][-+]?)?(.*(?:\n[ \t].*)*)\n?", re.MULTILINE | re.IGNORECASE
)


def normalized_name(name: str) -> str:
    """One line, and the same however a file system or a person spells it."""
    return " ".join(unicodedata.normalize("NFC", sendable(name)).lower().split())


def split(text: str) -> tuple[str, str]:
    """The frontmatter and the body. No YAML is parsed, so that a slip in it hides no memory."""
    found = _FRONTMATTER.match(text)
    return (found[1], text[found.end() :]) if found else ("", text)


def description(text: str) -> str:
    head, body = split(text)
    found = _DESCRIPTION.search(head)
    line = " ".join(found[1].split()) if found else ""
    if line[:1] in ("'", '"') and line.endswith(line[0]):
        line = line[1:-1].replace('\\"', '"').replace("\\\\", "\\")
    return (line or body.strip().partition("\n")[0].lstrip("# "))[:MAX_DESCRIPTION]


def compose(old: str | None, about: str, content: str, *, replace: bool, origin: str) -> str:
    """What a person added to the frontmatter stays."""
    head, body = split(old or "")
    kept = re.sub(r"^origin:.*\n", "", _DESCRIPTION.sub("", head), flags=re.MULTILINE)
    content = content.strip()
    if not replace and (body := body.strip()):
        # Adding the same again changes nothing, which makes the call safe to repeat after a crash.
        is_there = f"\n\n{content}\n\n" in f"\n\n{body}\n\n"
        content = body if is_there else f"{body}\n\n{content}"
    line = json.dumps(" ".join(about.split()), ensure_ascii=False)
    return f"---\ndescription: {line}\norigin: {origin}\n{kept}---\n{content}\n"


def index(texts: Mapping[str, str]) -> list[str]:
    return [f"- {name}: {description(text)}" for name, text in sorted(texts.items())]
