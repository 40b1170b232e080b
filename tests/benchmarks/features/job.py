"""What a feature gives the benchmark to time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

FEATURES = []
SETTINGS = {
    "max_turns": 10_000,
    "llm": {"context_window": 10_000_000},
    "permissions": {"mode": "auto"},
}


@dataclass
class Job:
    """One piece of work, and how each interface that has it asks for it."""

    expect: str
    """Text that is in the output only if the work was done."""
    python: tuple | None = None
    """An async function of `programs`, and its arguments."""
    cli: Sequence[str] | Callable[[], str] | None = None
    """The command's arguments, or a function that starts the command and talks to it."""
    http: Callable | None = None
    """It gets a client of `minimal-agent serve`."""
    stdin: str = ""
    replies: Sequence = ()
    """The model's, in order."""


@dataclass
class Feature:
    title: str
    unit: str
    size: int
    """A usual one."""
    make: Callable[[int], Job]
    """It prepares the current folder for a size. Sizes only grow."""
    interfaces: Sequence[str]
    settings: dict = field(default_factory=dict)


def feature(title, size, unit, interfaces=("python", "cli", "http"), **settings):
    def register(make):
        FEATURES.append(Feature(title, unit, size, make, interfaces, settings))
        return make

    return register


def configure(**settings):
    """Write the user's settings."""
    merged = SETTINGS | settings
    for name in ("llm", "permissions"):
        merged[name] = SETTINGS[name] | settings.get(name, {})
    write(Path.home() / ".minimal_agent/config.toml", tomlkit.dumps(merged))


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
