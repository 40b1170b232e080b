"""The three tools. What does the work is imported when one is called."""

from typing import TYPE_CHECKING, Literal, TypeVar

from pydantic import BaseModel, Field

from minimal_agent.config import settings
from minimal_agent.llm import ContentPart
from minimal_agent.plugins import off_loop
from minimal_agent.session import Questions
from minimal_agent.tools import Access, BaseTool, ToolContext, ToolError, ToolInput, ValidationErr
from minimal_agent_plugins._shared.extras import require_extra

from .config import TAVILY_HOST, WebConfig
from .result import WebResult, time_limit

if TYPE_CHECKING:
    from yarl import URL

In = TypeVar("In", bound=BaseModel)
Depth = Literal["basic", "advanced"]


class WebFetchInput(ToolInput):
    """Get a page as markdown, an image or a PDF."""

    url: str


class WebSearchInput(ToolInput):
    """Search the web."""

    query: str
    search_depth: Depth = "basic"
    max_results: int = Field(5, ge=1, le=20)
    topic: Literal["general", "news", "finance"] = "general"
    include_answer: bool = False
    include_raw_content: bool = False
    time_range: Literal["day", "week", "month", "year"] | None = None


class WebExtractInput(ToolInput):
    """Read several pages."""

    urls: list[str] = Field(min_length=1, max_length=20)
    extract_depth: Depth = "basic"
    format: Literal["markdown", "text"] = "markdown"
    query: str | None = None


def _key() -> str | None:
    return settings.TAVILY_API_KEY


def _parsed(*urls: str) -> list["URL"]:
    from .addresses import parse

    return list(dict.fromkeys(map(parse, urls)))


def _problem(*urls: str) -> ValidationErr | None:
    for url in urls:
        try:
            _parsed(url)
        except ToolError as error:
            return ValidationErr(f"{url[:200]!r}: {error}")
    return None


def _hosts(*urls: str) -> list[Access]:
    return [Access("host", host) for host in sorted({url.raw_host or "" for url in _parsed(*urls)})]


class _WebTool(BaseTool[In, WebResult]):
    category = "web"
    is_read_only = is_external = True

    def __init__(self) -> None:
        require_extra(self.name, "web")

    def needs_permission(self, args: In) -> bool:
        return True

    def render_parts_for_assistant(self, out: WebResult) -> list[ContentPart]:
        return list(out.parts)


class WebFetch(_WebTool[WebFetchInput]):
    """`web_fetch`: gets one page. The web tools need the `web` extra."""

    name = "web_fetch"
    input_schema = WebFetchInput

    async def validate(self, args: WebFetchInput, ctx: ToolContext) -> ValidationErr | None:
        return _problem(args.url)

    def accesses(self, args: WebFetchInput, ctx: ToolContext) -> list[Access]:
        return _hosts(args.url)

    def permission_description(self, args: WebFetchInput) -> str:
        return f"Fetch {_parsed(args.url)[0]}"

    async def invoke(
        self, args: WebFetchInput, ctx: ToolContext, *, config: WebConfig, questions: Questions
    ) -> WebResult:
        from .pages import fetch

        return await fetch(_parsed(args.url), "markdown", config, questions, ctx.tool_call_id)


class WebSearch(_WebTool[WebSearchInput]):
    """`web_search`: searches with Tavily or, with no key, DuckDuckGo."""

    name = "web_search"
    input_schema = WebSearchInput

    async def validate(self, args: WebSearchInput, ctx: ToolContext) -> ValidationErr | None:
        return None if args.query.strip() else ValidationErr("The query is empty.")

    def accesses(self, args: WebSearchInput, ctx: ToolContext) -> list[Access]:
        keyless = "duckduckgo.com" if args.topic == "news" else "html.duckduckgo.com"
        return [Access("host", TAVILY_HOST if _key() else keyless)]

    def permission_description(self, args: WebSearchInput) -> str:
        return f"Search {'Tavily' if _key() else 'DuckDuckGo'} for {args.query!r}"

    async def invoke(self, args: WebSearchInput, ctx: ToolContext, *, config: WebConfig) -> WebResult:
        from .search import keyless, tavily

        async with time_limit(config.timeout_seconds):
            if key := await off_loop(_key):
                return await tavily("search", args.model_dump(exclude_none=True), key, config)
            text = await keyless(args.query, args.topic == "news", args.max_results, args.time_range, config)
        if args.include_answer or args.include_raw_content:
            text += (
                "\n\n[With no Tavily key there is no answer or raw content. Fetch the pages to read them.]"
            )
        return WebResult(text)


class WebExtract(_WebTool[WebExtractInput]):
    """`web_extract`: reads several pages."""

    name = "web_extract"
    input_schema = WebExtractInput

    async def validate(self, args: WebExtractInput, ctx: ToolContext) -> ValidationErr | None:
        return _problem(*args.urls)

    def accesses(self, args: WebExtractInput, ctx: ToolContext) -> list[Access]:
        return _hosts(*args.urls) + ([Access("host", TAVILY_HOST)] if _key() else [])

    def permission_description(self, args: WebExtractInput) -> str:
        heading = "Fetch"
        if _key():
            heading = "Have Tavily read" + (f", looking for {args.query!r}" if args.query else "")
        return "\n".join([f"{heading}:", *map(str, _parsed(*args.urls))])

    async def invoke(
        self, args: WebExtractInput, ctx: ToolContext, *, config: WebConfig, questions: Questions
    ) -> WebResult:
        from .pages import fetch
        from .search import tavily

        urls = _parsed(*args.urls)
        if not (key := await off_loop(_key)):
            return await fetch(urls, args.format, config, questions, ctx.tool_call_id)
        request = args.model_dump(exclude_none=True) | {"urls": list(map(str, urls))}
        async with time_limit(config.timeout_seconds):
            return await tavily("extract", request, key, config)
