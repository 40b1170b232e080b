"""Tavily, and DuckDuckGo for those with no key."""

import asyncio
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from minimal_agent import MissingExtraError
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from .client import connect, read, require_success
from .config import WebConfig
from .result import WebResult

_ENGINE = "duckduckgo"
_ADVICE = {
    401: " The user should check TAVILY_API_KEY.",
    429: " Wait before trying again.",
    432: " The plan's limit is reached.",
    433: " The pay-as-you-go limit is reached.",
}


class _Hit(BaseModel):
    url: str = Field(validation_alias=AliasChoices("url", "href"))
    title: str | None = None
    date: str | None = Field(None, validation_alias=AliasChoices("published_date", "date"))
    content: str | None = Field(None, validation_alias=AliasChoices("content", "body"))
    raw_content: str | None = None
    error: str | None = None

    def __str__(self) -> str:
        failure = self.error and f"Failed: {self.error}"
        return "\n".join(
            filter(None, [self.title, self.url, self.date, self.content, self.raw_content, failure])
        )


class _Reply(BaseModel):
    answer: str | None = None
    results: list[_Hit]
    failed_results: list[_Hit] = []

    def __str__(self) -> str:
        answer = [f"Answer: {self.answer}"] if self.answer else []
        return "\n\n".join([*answer, *map(str, self.results + self.failed_results)]) or "No results."


async def tavily(endpoint: str, request: dict[str, Any], key: str, config: WebConfig) -> WebResult:
    """Its address is the user's own setting, so the rule on public addresses does not apply."""
    if not (key.isascii() and key.isprintable()):
        raise ToolError("TAVILY_API_KEY holds characters that no key has. The user should paste it again.")
    url, headers = f"{str(config.tavily_url).rstrip('/')}/{endpoint}", {"Authorization": f"Bearer {key}"}
    async with (
        connect("Tavily", config) as http,
        http.post(url, json=request, headers=headers, allow_redirects=False) as response,
    ):
        require_success("Tavily", response.status, _ADVICE.get(response.status, ""))
        body = await read(response)
    try:
        return WebResult(await off_loop(lambda: str(_Reply.model_validate_json(body))))
    except ValidationError:
        raise ToolError(
            "Tavily's reply is not in its usual form. The user should check web.tavily_url."
        ) from None


async def keyless(query: str, news: bool, count: int, period: str | None, config: WebConfig) -> str:
    # Not `off_loop`, which would hold the call past its time limit.
    return await asyncio.to_thread(_duckduckgo, query, news, count, period, config)


def _duckduckgo(query: str, news: bool, count: int, period: str | None, config: WebConfig) -> str:
    try:
        from ddgs import DDGS
        from ddgs.engines import ENGINES
        from ddgs.exceptions import DDGSException
    except ImportError:
        raise ToolError(str(MissingExtraError("With no TAVILY_API_KEY, web_search", "web"))) from None
    # ddgs would ask every other engine instead, and nobody allowed their hosts.
    if _ENGINE not in ENGINES["news" if news else "text"]:
        raise ToolError("This release of ddgs can't search DuckDuckGo. Upgrade it, or set TAVILY_API_KEY.")
    client = DDGS(
        proxy=str(config.proxy) if config.proxy else None,
        timeout=max(1, int(config.timeout_seconds / 3)),
        verify=str(config.ca_bundle.expanduser()) if config.ca_bundle else True,
    )
    try:
        found = (client.news if news else client.text)(
            query, max_results=count, timelimit=period and period[0], backend=_ENGINE
        )
    except DDGSException as error:
        if str(error).startswith("No results"):
            return "No results. DuckDuckGo also gives none when it is limiting requests."
        raise ToolError(
            f"DuckDuckGo could not be searched ({type(error).__name__}). Try later, or the user can set "
            "TAVILY_API_KEY."
        ) from None
    return str(_Reply.model_validate({"results": found}))
