"""`--schema FILE`: a JSON Schema as a type that `output=` takes."""

import json
from pathlib import Path
from typing import Any

from minimal_agent import ConfigError
from minimal_agent_plugins._shared.answer_schema import SchemaAnswer, type_from_schema

MAX_BYTES = 1 << 20


def answer_type(path: Path) -> type[SchemaAnswer]:
    """Raises `ConfigError`, which names the file, if it cannot check an answer."""
    try:
        return type_from_schema(_read(path))
    except OSError as error:
        raise ConfigError(f"--schema {path}: {error.strerror}.") from None
    except ValueError as error:
        raise ConfigError(f"--schema {path}: {error}.") from None
    except RecursionError:
        raise ConfigError(f"--schema {path}: it is nested too deeply.") from None


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError("it is over the limit of 1 MiB")
    try:
        return json.loads(data)
    except ValueError as error:
        raise ValueError(f"it is not JSON: {error}") from None
