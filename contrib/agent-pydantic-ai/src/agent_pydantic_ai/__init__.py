"""Bridges to pydantic-ai. Each is a subpackage, and imports the library only when it is used."""

from minimal_agent import hookimpl

api_version = 1


@hookimpl
def register_providers() -> list[object]:
    from .models.provider import NamedModels

    return [NamedModels]
