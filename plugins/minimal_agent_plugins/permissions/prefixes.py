"""What a person would call the commands of a line, such as `git commit`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from .shell_lines import plain_commands

_WITH_SUBCOMMANDS = {"bun", "cargo", "git", "go", "npm", "pnpm", "yarn"}
_WITH_SCRIPTS = {"dlx", "exec", "run", "x"}
_RUNNERS = {"ctest", "jest", "make", "mypy", "pytest", "ruff", "tsc", "vitest"}
_MODULES = {"doctest", "mypy", "pytest", "ruff", "unittest"}
_COUNT = re.compile(r"-[nclw]?\d*|\+?\d+")
_GREP_OPTION = re.compile(r"-[EFcinoqvw]+|-[ABCm]\d+")


def usual_prefixes(line: str, workspace: Path | None) -> list[tuple[str, ...]]:
    """For each command that needs a grant: its usual prefix, and then any narrower one that covers it too.

    Empty unless the whole line is of well-known kinds. It looks at the disk.
    """
    found: list[tuple[str, ...]] = []
    for words in plain_commands(line, muting=True) or ():
        if length := _prefix_length(words):
            ends = (length, 2) if words[0] == "make" else (length,)
            found.append(tuple(" ".join(words[:end]) for end in ends))
        elif not _is_incidental(words, workspace):
            return []
    return found


def _prefix_length(words: Sequence[str]) -> int:
    match words:
        case [name, *_] if name in _RUNNERS:
            return 1
        case ["node", "--test", *_]:
            return 2
        case ["python" | "python3", "-m", module, *_] if module in _MODULES:
            return 3
        case [name, command, *_] if name in _WITH_SUBCOMMANDS:
            length = 3 if command in _WITH_SCRIPTS else 2
            if len(words) >= length and all(re.fullmatch(r"\w[\w:-]*", each) for each in words[:length]):
                return length
    return 0


def _is_incidental(words: Sequence[str], workspace: Path | None) -> bool:
    """Whether it only prints, trims a pipe's output or moves down into the workspace. It opens no file."""
    match words:
        case ["echo" | "true", *_]:
            return True
        case ["head" | "tail" | "wc", *args]:
            return all(map(_COUNT.fullmatch, args))
        case ["grep", *options, pattern]:
            # The shell could turn a pattern with these into the names of several files.
            return all(map(_GREP_OPTION.fullmatch, options)) and not re.search(r"^-|[*?]", pattern)
        case ["cd", folder] if workspace and not re.search(r"^-|\.\.|[*?~\0]", folder):
            return Path(os.path.realpath(workspace / folder)).is_relative_to(workspace.resolve())
    return False
