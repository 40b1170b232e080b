"""Hiding the secrets in settings that are shown."""

import re
from typing import Any

from minimal_agent.config import SECRET_NAME, variables

MASK = "********"
# Where secrets are passed on under names of the user's choosing.
_OPAQUE = re.compile(r"headers|env|webhook|^url$", re.IGNORECASE)
_IN_URL = re.compile(r"(?<=://)[^/@\s]+(?=@)|(?<=[?&])([^=&\s]+=)[^&\s]+")


def secret_values() -> list[str]:
    """Those in the environment and `.env`, the longest first."""
    values = (value for name, value in variables().items() if SECRET_NAME.search(name) and len(value) > 3)
    return sorted(values, key=len, reverse=True)


def masked(path: tuple[str, ...], value: Any, secrets: list[str]) -> Any:
    """The JSON value of the setting at `path`, without `secrets` and whatever its name says is one."""
    if isinstance(value, dict):
        return {key: masked((*path, key), item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(path, item, secrets) for item in value]
    if not isinstance(value, str) or not value:
        return value
    if SECRET_NAME.search(path[-1]) or any(_OPAQUE.search(part) for part in path[1:-1]):
        return MASK
    for secret in secrets:
        value = value.replace(secret, MASK)
    if _OPAQUE.search(path[-1]):
        value = re.sub(r"(://[^/]+/).+", rf"\1{MASK}", value)
    return _IN_URL.sub(lambda match: f"{match[1] or ''}{MASK}", value)
