"""Reading one SKILL.md."""

import json
import re
from functools import lru_cache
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
    notes: tuple[str, ...] = ()
    """Where it departs from the Agent Skills format."""
    plugin: str | None = None
    """The plugin that it came with."""

    @property
    def is_for_model(self) -> bool:
        """Whether the model is told of it. If not, it waits for the user's `/name`."""
        return str(self.frontmatter.get("disable-model-invocation")).lower() not in ("true", "yes")

    @property
    def is_for_user(self) -> bool:
        """Whether it is a slash command."""
        return str(self.frontmatter.get("user-invocable")).lower() not in ("false", "no")


def read_skill(path: Path) -> tuple[Skill, str]:
    """The skill, and the file's whole text."""
    text = read_text(path)
    return parse_skill(text, path), text


def read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise SkillError("it is not a regular file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SkillError("it is over the limit of 256 KiB. Move details to files beside it")
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except OSError as error:
        raise SkillError(error.strerror) from None
    except UnicodeDecodeError:
        raise SkillError("it is not UTF-8 text") from None


def parse_skill(text: str, path: Path) -> Skill:
    """Read a SKILL.md's text. Raises `SkillError` if it cannot be used."""
    fields, body = split_frontmatter(text)
    if body == text:
        raise SkillError("it does not start with frontmatter of at most 16 KiB, between two lines of ---")
    description = fields.get("description")
    if not isinstance(description, str) or not (description := " ".join(description.split())):
        raise SkillError("its frontmatter has no description")
    name, note = _name(fields.get("name"), path.parent.name.lower())
    notes = [note] if note else []
    if len(description) > MAX_DESCRIPTION:
        notes.append(f"its description is over {MAX_DESCRIPTION} characters, and the list of skills cuts it")
        description = f"{description[: MAX_DESCRIPTION - 1]}…"
    return Skill(name, description, path, fields, tuple(notes))


def _name(given: object, folder: str) -> tuple[str, str | None]:
    """The name to use, and what is wrong with the one that was given."""
    name = given.strip().lower() if isinstance(given, str) else ""
    if len(name) <= 64 and _NAME.fullmatch(name):
        return name, None if name == folder else f"its name {name!r} differs from its folder's"
    fallback = re.sub(r"[^\w.-]+", "-", folder)[:64]
    if not name:
        return fallback, "its frontmatter has no name"
    return fallback, f"its name {name[:70]!r} is not 1 to 64 letters, digits and single hyphens"


def split_frontmatter(text: str) -> tuple[dict[str, Any], str]:
    """Its fields, by their names in lower case, and the text that follows them."""
    found = _FRONTMATTER.match(text[:MAX_FRONTMATTER])
    if not found:
        return {}, text
    fields = _fields(found[1]) if found[1].strip() else {}
    return {str(key).lower(): value for key, value in fields.items()}, text[found.end() :]


@lru_cache(maxsize=2048)
def _fields(frontmatter: str) -> dict[Any, Any]:
    """Kept, since parsing is most of a scan, and each agent and each reload scans."""
    import yaml

    # People write `description: Use when: x`, which YAML refuses, so such values are quoted for them.
    spaced = frontmatter.replace("\xa0", " ")  # as pasted from a web page
    lenient = _PLAIN_VALUE.sub(lambda m: f"{m[1]}: {json.dumps(m[2], ensure_ascii=False)}", spaced)
    problem = "is not a mapping"
    for text in (frontmatter, lenient):
        try:
            # This loader keeps every value as text, so that `name: 404` is a name.
            if isinstance(fields := yaml.load(text, yaml.BaseLoader), dict):
                return fields
        except (yaml.YAMLError, RecursionError) as error:
            problem = f"is not valid YAML: {' '.join(str(error).split())[:200]}"
    raise SkillError(f"its frontmatter {problem}")
