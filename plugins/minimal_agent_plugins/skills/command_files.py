"""The prompts in `.claude/commands` and in plugins. A file only ever becomes a message."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from attrs import frozen

from minimal_agent.plugins import ResourceFolder
from minimal_agent_plugins.environment.api import holds_secrets

from .discovery import bases, is_foreign
from .format import SkillError, read_text, split_frontmatter

MAX_FILES = 2000
NOT_RUN = "The commands written as !`command` have not been run. Run those whose output you need."

_PLACEHOLDER = re.compile(r"\$ARGUMENTS(?:\[(?P<index>\d{1,3})\])?|\$(?P<number>[1-9])(?!\w|[.,]\d)")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
_SHELL_LINE = re.compile(r"(?<!\S)!`[^`\n]+`")


@frozen
class CommandFile:
    name: str
    path: Path
    description: str = ""
    hint: str = ""
    prompt: str = ""
    problem: str | None = None
    """Why it cannot be used."""

    def message(self, arguments: str) -> str:
        """The prompt with the arguments in their places. If one has no place, they follow it."""
        words = ["".join(groups) for groups in _WORD.findall(arguments)]
        unplaced, in_code, lines = set(range(len(words))), False, []

        def fill(found: re.Match[str]) -> str:
            if not (found["index"] or found["number"]):
                unplaced.clear()
                return arguments
            index = int(found["index"]) if found["index"] else int(found["number"]) - 1
            # In a block of code, $1 is most often a script's own.
            if index >= len(words) or (found["number"] and in_code):
                return found[0]
            unplaced.discard(index)
            return words[index]

        for line in self.prompt.split("\n"):
            if line.lstrip().startswith(("```", "~~~")):
                in_code = not in_code
            lines.append(_PLACEHOLDER.sub(fill, line))
        if unplaced:
            lines += ["", f"Arguments: {arguments}"]
        if _SHELL_LINE.search(self.prompt):
            lines += ["", NOT_RUN]
        return "\n".join(lines)


def discover_commands(workspace: Path | None, packaged: Iterable[ResourceFolder] = ()) -> list[CommandFile]:
    """The nearest folder wins, and the plugins' come last, as for skills."""
    roots = list(_roots(workspace)) if workspace else []
    roots += [(each.path / "commands", None) for each in packaged]
    found: dict[str, CommandFile] = {}
    for root, inside in roots:
        for path in islice(_files(root, inside), MAX_FILES):
            parts = path.relative_to(root).with_suffix("").parts
            name = ":".join(re.sub(r"[^\w.-]+", "-", part) for part in parts).lower()
            if name not in found:
                found[name] = _load(name, path, inside)
    return list(found.values())


def _roots(workspace: Path) -> Iterator[tuple[Path, Path | None]]:
    """Each folder of commands, with the folder that its links must stay in."""
    home = Path.home().resolve()
    for base in bases(workspace):
        root = base / ".claude/commands"
        if not os.path.isdir(root) or is_foreign(root, base, workspace):  # noqa: PTH112
            continue
        # A cloned repository's link must not bring one of the user's own files into a prompt.
        yield root, None if base == home else base.resolve()


def _files(root: Path, inside: Path | None) -> Iterator[Path]:
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        is_outside = inside and not real.is_relative_to(inside)
        folders[:] = [] if is_outside else sorted(each for each in folders if not each.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".md") and not name.startswith(".") and name.lower() != "readme.md":
                yield Path(folder, name)


def _load(name: str, path: Path, inside: Path | None) -> CommandFile:
    real = Path(os.path.realpath(path))
    try:
        if inside and not real.is_relative_to(inside):
            raise SkillError("it links out of its project. Copy it in, or link it from ~/.claude/commands")
        if real != path and (real.suffix.lower() != ".md" or holds_secrets(str(real.parent), True)):
            raise SkillError("it links to a file that is not a prompt")
        info = path.stat()
        return _parsed(name, path, (info.st_ino, info.st_size, info.st_ctime_ns))
    except OSError as error:
        return CommandFile(name, path, problem=error.strerror)
    except SkillError as error:
        return CommandFile(name, path, problem=str(error))


@lru_cache(maxsize=MAX_FILES)
def _parsed(name: str, path: Path, _version: object) -> CommandFile:
    """Cached, since a chat asks for its commands after each reply."""
    fields, body = split_frontmatter(read_text(path))
    prompt = body.strip()
    if not prompt:
        raise SkillError("it has no prompt")
    description = fields.get("description")
    if not (isinstance(description, str) and description.strip()):
        description = prompt.partition("\n")[0].lstrip("# ")
    hint = fields.get("argument-hint", "")
    if isinstance(hint, list):  # to YAML, [message] is a list
        hint = f"[{', '.join(each for each in hint if isinstance(each, str))}]"
    return CommandFile(
        name, path, " ".join(description.split()), hint.strip() if isinstance(hint, str) else "", prompt
    )
