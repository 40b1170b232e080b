"""Reading one SKILL.md."""

import json
import re
from pathlib import Path
from typing import Any

from attrs import field, frozen

MAX_BYTES = 256 * 1024
MAX_FRONTMATTER = 16 * 1024
MAX_DESCRIPTION = 1024

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_NAME = re.compile(r"[^\W_]+(-[^\W_]+)*")
# A top-level value with the lines that continue it, unless it is a block.
_PLAIN_VALUE = re.compile(r"^([\w-]+):[ \t]*([^\s|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


class SkillError(ValueError):
    """Why a file is not a skill."""


@frozen
class Skill:
    """A skill's name, description and place."""

    name: str
    description: str
    path: Path
    """Its SKILL.md."""
    frontmatter: dict[str, Any] = field(factory=dict, repr=False, eq=False)


def read_skill(path: Path) -> tuple[Skill, str]:
    """The skill, and the file's whole text."""
    try:
        if not path.is_file():
            raise SkillError("it is not a regular file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SkillError("it is over the limit of 256 KiB. Move details to files beside it")
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except OSError as error:
        raise SkillError(error.strerror) from None
    except UnicodeDecodeError:
        raise SkillError("it is not UTF-8 text") from None
    return parse_skill(text, path), text


def parse_skill(text: str, path: Path) -> Skill:
    """Read a SKILL.md's text. Raises `SkillError` if it is not a valid skill."""
    found = _FRONTMATTER.match(text[:MAX_FRONTMATTER])
    if not found:
        raise SkillError("it does not start with frontmatter of at most 16 KiB, between two lines of ---")
    fields = {str(key).lower(): value for key, value in _fields(found[1]).items()}
    name, description = (fields.get(key) for key in ("name", "description"))
    if not isinstance(name, str) or not name.strip():
        raise SkillError("its frontmatter has no name")
    if not isinstance(description, str) or not (description := " ".join(description.split())):
        raise SkillError("its frontmatter has no description")
    name = name.strip().lower()
    if len(name) > 64 or not _NAME.fullmatch(name):
        raise SkillError(f"its name {name[:70]!r} is not 1 to 64 letters, digits and single hyphens")
    if name != path.parent.name.lower():
        raise SkillError(f"its name {name!r} differs from its folder's")
    if len(description) > MAX_DESCRIPTION:
        raise SkillError(f"its description is over {MAX_DESCRIPTION} characters")
    return Skill(name, description, path, fields)


def _fields(frontmatter: str) -> dict[Any, Any]:
    import yaml

    # People write `description: Use when: x`, which YAML refuses, so such values are quoted for them.
    lenient = _PLAIN_VALUE.sub(lambda m: f"{m[1]}: {json.dumps(m[2], ensure_ascii=False)}", frontmatter)
    problem = "is not a mapping"
    for text in (frontmatter, lenient):
        try:
            # This loader keeps every value as text, so that `name: 404` is a name.
            if isinstance(fields := yaml.load(text, yaml.BaseLoader), dict):
                return fields
        except (yaml.YAMLError, RecursionError) as error:
            problem = f"is not valid YAML: {' '.join(str(error).split())[:200]}"
    raise SkillError(f"its frontmatter {problem}")
