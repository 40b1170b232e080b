"""A tool for each operation of an OpenAPI document."""

import os
from collections.abc import Mapping, Sequence

from minimal_agent import hookimpl
from minimal_agent.plugins import Tools
from minimal_agent.tools import AnyTool

__all__ = ["from_openapi"]

api_version = 1
dormant = True


@hookimpl
def register_tools() -> Tools:
    from .source import OpenApiTools

    return [OpenApiTools]


def from_openapi(
    document: str | os.PathLike[str],
    *,
    base_url: str | None = None,
    credentials: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    read_only: bool | Sequence[str] | None = None,
    include: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    allow_flagged: Sequence[str] | None = None,
    prefix: str | None = None,
    timeout: float | None = None,
    max_response_bytes: int | None = None,
    allow_slashes: bool | None = None,
) -> list[AnyTool]:
    """The tools of a document, given as a path or a URL. It blocks while the document is read.

    The keywords are the keys of an `[openapi.tools.NAME]` table. A document that cannot be used raises
    `ConfigError`. An operation that cannot is left out, with a warning.
    """
    given = {key: value for key, value in locals().items() if value is not None}

    from pydantic import ValidationError

    from minimal_agent.config import invalid_setting

    from .config import Api
    from .tools import load_tools

    try:
        api = Api.model_validate(given | {"document": os.fspath(document)})
    except ValidationError as error:
        raise invalid_setting(error, "", "from_openapi") from None
    return load_tools("from_openapi", api)
