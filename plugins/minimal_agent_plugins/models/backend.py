"""The names of backends."""

from enum import StrEnum


class Backend(StrEnum):
    """The backends that ship with the product. A plugin's own backend is a plain string."""

    OPENAI = "openai"
    OPENROUTER = "openrouter"
    ANTHROPIC = "anthropic"
    LOCALHOST = "localhost"
    LOCAL = "local"


def backend_name(value: object) -> Backend | str:
    name = str(value).strip().lower()
    return Backend(name) if name in set(Backend) else name
