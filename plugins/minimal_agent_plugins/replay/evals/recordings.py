"""The files that hold recorded replies, and what is known of the models that gave them."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from minimal_agent import ConfigError
from minimal_agent.llm import SchemaSupport, Usage
from minimal_agent_plugins._shared.files import replace_file

from .sameness import digest

M = TypeVar("M", bound=BaseModel)
OWN_FILE = re.compile(r"[\w-]*-[0-9a-f]{20}(-\d+)?\.json")


class Recording(BaseModel):
    """One call. Its file's name has the repeat and the request's key."""

    model: str
    asked: str
    """The end of the request, for a reader. It is not compared."""
    reply: dict[str, Any]
    usage: Usage | None = None
    seconds: float = 0
    dates: list[str] = []
    """Those in the request, which its key leaves out."""
    today: str | None = None
    """The one among them that was the day of the run."""
    outline: dict[str, str] = {}
    """Hashes of the request's parts, to say where another differs from it."""


class Profile(BaseModel):
    prompt: str
    tools: list[str] | None = None
    hidden_tools: list[str] = []


class Description(BaseModel):
    """What shapes a model's requests, and would take its key or its weights to find out."""

    model: str
    server: str | None = None
    """A hash of its address. None where that was not recorded."""
    context_window: int | None = None
    vendor: str | None = None
    profile: Profile | None = None
    schemas: dict[str, SchemaSupport] = {}


def slug(name: str) -> str:
    """A name that any file system takes. It is not unique."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")


def case_folder(name: str) -> str:
    return f"{slug(name) or 'case'}-{digest(name)[:6]}"


def read(path: Path, kind: type[M]) -> M | None:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except ValueError:
        raise ConfigError(f"The recording {path} is damaged. Restore it, or delete it.") from None


def write(path: Path, value: BaseModel) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(value.model_dump(mode="json", exclude_defaults=True), indent=2, ensure_ascii=False)
    replace_file(path, f"{text}\n".encode(errors="backslashreplace"))
