"""The web_fetch, web_search and web_extract tools."""

from minimal_agent import hookimpl
from minimal_agent_plugins._shared.extras import has_extra


@hookimpl
def register_tools() -> list[object]:
    from .tools import WebExtract, WebFetch, WebSearch

    return [WebFetch, WebSearch, WebExtract] if has_extra("web") else []


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check

    return [check]
