"""A case, and a suite of them."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from attrs import field, frozen

from minimal_agent import ConfigError, Message

from ..repository import make_repository
from .checks import Check, Function


def inside_path(path: str) -> str:
    """A path in the scratch workspace, in one spelling. Raises `ConfigError` if it could leave it."""
    windows = PureWindowsPath(path)  # reads both kinds of slash
    if (
        windows.anchor
        or not windows.parts
        or windows.parts[0] == "~"
        or ".." in windows.parts
        or "\0" in path
    ):
        raise ConfigError(
            f"{path!r} is not a path inside the case's workspace. Write one such as src/app.py."
        )
    return windows.as_posix()


@frozen
class Made:
    """A service that is made anew for each attempt."""

    make: Callable[[], object]


def _files(files: Mapping[str, str | bytes]) -> dict[str, str | bytes]:
    return {inside_path(path): content for path, content in files.items()}


def _checks(expect: Any) -> tuple[Check, ...]:
    if isinstance(expect, Check):
        return (expect,)
    if isinstance(expect, list | tuple):
        return tuple(check for each in expect for check in _checks(each))
    if callable(expect):
        return (Function(expect),)
    from .expect import checks_from_python  # it imports this module

    return checks_from_python(expect)


def _folder(folder: Path | str | None) -> Path | None:
    return None if folder is None else Path(folder).absolute()


@frozen
class Case:
    """A task, what it starts with, and what must be true after it."""

    name: str
    task: str | Sequence[str]
    """One message, or several that are sent in turn in one session."""
    expect: tuple[Check, ...] = field(default=(), converter=_checks)
    """Given as in a case file, as a function of the `Outcome`, or as a list of these."""
    files: dict[str, str | bytes] = field(factory=dict, converter=_files, kw_only=True)
    folder: Path | None = field(default=None, converter=_folder, kw_only=True)
    """Copied into the workspace before `files` are written."""
    git: bool = field(default=False, kw_only=True)
    """Make the workspace a repository, with one commit of its files."""
    history: Sequence[Message] = field(default=(), kw_only=True)
    """The conversation before the first turn."""
    services: Mapping[type, object] = field(factory=dict, kw_only=True)
    output: Any = field(default=None, kw_only=True)
    """The type of the last answer, or None for text."""
    repeats: int | None = field(default=None, kw_only=True)
    timeout: float | None = field(default=None, kw_only=True)
    """Seconds for one attempt."""
    max_turns: int | None = field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not self.name.strip():
            raise ConfigError("A case needs a name.")
        if not self.turns or not all(turn.strip() for turn in self.turns):
            raise ConfigError(f"The case {self.name!r} has an empty task.")
        if not self.expect:
            raise ConfigError(
                f"The case {self.name!r} has no check, so it could not fail. "
                "Add one, such as expect: {contains: TEXT}."
            )
        for path in self.files:
            if clash := next((each for each in Path(path).parents if each.as_posix() in self.files), None):
                raise ConfigError(f"The case {self.name!r} has {clash} both as a file and as a folder.")

    @property
    def turns(self) -> tuple[str, ...]:
        """The user's messages, in order."""
        return (self.task,) if isinstance(self.task, str) else tuple(self.task)

    def make_services(self) -> dict[type, object]:
        """The services for one attempt."""
        return {kind: each.make() if isinstance(each, Made) else each for kind, each in self.services.items()}

    def write_files(self, workspace: Path) -> None:
        """Fill a scratch workspace. Links are copied as links, and nothing is written through one. Blocks."""
        if self.folder:
            shutil.copytree(self.folder, workspace, symlinks=True, dirs_exist_ok=True)
        for path, content in self.files.items():
            target = workspace / path
            if not target.resolve().is_relative_to(workspace.resolve()):
                raise ConfigError(f"The case {self.name!r} would write {path} through a link that leads out.")
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content.encode() if isinstance(content, str) else content)
        if self.git:
            make_repository(workspace)


@frozen
class VariantSpec:
    """A variant as a case file gives it. What is None stays as the settings have it."""

    name: str
    model: str | None = None
    backend: str | None = None
    prompt: str | None = None
    plugins: tuple[str, ...] | None = None
    agent: str | None = None
    """The name of an agent in the settings."""
    make: Any = None
    """From `agent: MODULE:NAME`: an `Agent`, or a function that makes one for a workspace."""


def patterns(given: str | Sequence[str | re.Pattern[str]]) -> tuple[re.Pattern[str], ...]:
    """Compile a suite's `varies`."""
    try:
        return tuple(re.compile(each) for each in ([given] if isinstance(given, str) else given))
    except re.error as error:
        raise ConfigError(f"{error.pattern!r} under varies is not a regular expression: {error}.") from None


@frozen
class Suite:
    """Cases that are run together."""

    cases: tuple[Case, ...] = field(converter=tuple[Case, ...])
    variants: tuple[VariantSpec, ...] = ()
    name: str = "evals"
    path: Path | None = None
    judge: str | None = None
    """The model of the judges that name none."""
    jobs: int | None = None
    max_cost: float | None = None
    """US dollars for the whole suite."""
    varies: tuple[re.Pattern[str], ...] = field(default=(), converter=patterns)
    """Regular expressions for what differs in tools' results on each run, and is no change."""

    def __attrs_post_init__(self) -> None:
        if not self.cases:
            raise ConfigError("A suite needs at least one case.")
        seen: set[str] = set()
        for case in self.cases:
            if case.name in seen:
                raise ConfigError(f"Two cases are named {case.name!r}. Rename one.")
            seen.add(case.name)


def load_suite(path: Path | str, *, trust: bool = False) -> Suite:
    """Read a case file. A fault in it is a `ConfigError` that names the line.

    It may import code only with `trust`, or if `minimal-agent trust FILE` accepted it.
    """
    from .case_file import read_suite  # it imports this module

    return read_suite(Path(path), trust)
