"""What a model's name means: a file on this machine, or files in a hub repository."""

# ruff: noqa: PTH111, PTH112, PTH113

import os
import re
from collections.abc import Sequence
from pathlib import Path

from attrs import frozen

from minimal_agent import ConfigError

USUAL_QUANT = "Q4_K_M"

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:[:/](.+))?", re.ASCII)
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)", re.IGNORECASE)
_FORMS = "the path of a .gguf file, owner/repo, owner/repo:QUANT, owner/repo/FILE.gguf or auto"


@frozen
class HubName:
    repo: str
    wanted: str | None = None
    """A quantisation or a file."""

    def __str__(self) -> str:
        return f"{self.repo}:{self.wanted}" if self.wanted else self.repo


def parse(name: str) -> Path | HubName:
    # os.path, because pathlib raises for an unknown ~user or a name too long to be a file's.
    path = Path(os.path.expanduser(name))
    if os.path.isfile(path):
        return path.absolute()
    hub = _HUB_NAME.fullmatch(name)
    mistyped_path = _is_gguf(name) and (not hub or not hub[2] or os.path.isdir(path.parent))
    if hub and not mistyped_path:
        return HubName(hub[1], hub[2])
    if name and os.path.isdir(path):
        raise ConfigError(f"{path} is a folder. Give the path of a .gguf file.")
    if mistyped_path:
        raise ConfigError(f"There is no model file at {path.absolute()}. Check the path.")
    raise ConfigError(f"The local backend has no model {name!r}. Give {_FORMS}.")


def choose(name: HubName, files: Sequence[str]) -> list[str]:
    """The one model among a repository's files that the name means: a file, or all its parts."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        # An mmproj file is a vision model's add-on, and carries the same quantisation names.
        if _is_gguf(file) and "mmproj" not in file.lower():
            models.setdefault(_PART.sub("", file), []).append(file)
    if not models:
        raise ConfigError(f"{name.repo} has no GGUF file. Name a repository that has; most end in -GGUF.")

    wanted = name.wanted or USUAL_QUANT
    if _is_gguf(wanted):
        found = [model for model in models if model.lower() == _PART.sub("", wanted).lower()]
    elif name.wanted is None and len(models) == 1:
        found = list(models)
    else:
        quant = re.compile(rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9_])", re.IGNORECASE)
        found = [model for model in models if quant.search(model)]
    if len(found) != 1:
        raise ConfigError(
            f"{name.repo} has {'several files' if found else 'no file'} for {wanted}. "
            f"Give {name.repo}/FILE, with one of: {', '.join(found or models)}."
        )
    return models[found[0]]


def _is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")
