"""The web_fetch, web_search and web_extract tools."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .tools import WebExtract, WebFetch, WebSearch

    return [WebFetch, WebSearch, WebExtract]
