"""The `local` backend: a GGUF model, run by llama.cpp inside this process."""

from minimal_agent import hookimpl


@hookimpl
def register_providers() -> list[object]:
    from .provider import LocalProvider

    return [LocalProvider]
