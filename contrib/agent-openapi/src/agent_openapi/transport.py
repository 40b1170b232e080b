"""One HTTP exchange, bounded in size and time, that never leaves the server it began on."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

MAX_REDIRECTS = 5


@dataclass(frozen=True)
class Request:
    method: str
    url: URL = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    body: aiohttp.Payload | None = None


@dataclass(frozen=True)
class Response:
    url: URL = field(repr=False)
    status: int
    headers: Mapping[str, str]
    media_type: str
    charset: str
    body: bytes
    is_cut: bool


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def is_http(url: URL) -> bool:
    return url.scheme in ("http", "https") and bool(url.host)


async def send(request: Request, *, max_bytes: int, seconds: float) -> Response:
    """The response, after any redirects within the server. A redirect to another is itself the response."""
    # A session for each exchange, so that one user's cookies never reach another's call.
    async with asyncio.timeout(seconds), aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
        for _ in range(MAX_REDIRECTS + 1):
            response = await _exchange(session, request, max_bytes)
            if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                break
            target = request.url.join(URL(response.headers["Location"]))
            if not same_origin(target, request.url):
                break
            if response.status in (307, 308) or request.method in ("GET", "HEAD"):
                request = replace(request, url=target)
            elif response.status == 303:
                request = replace(request, url=target, method="GET", body=None)
            else:
                break  # As a GET, a write that was never made would look like a success.
        return response


async def _exchange(session: aiohttp.ClientSession, request: Request, max_bytes: int) -> Response:
    url = request.url
    # `trust_env` would also send the passwords of ~/.netrc.
    proxy = None if proxy_bypass(url.host or "") else getproxies().get(url.scheme)
    async with session.request(
        request.method, url, headers=request.headers, data=request.body, allow_redirects=False, proxy=proxy
    ) as reply:
        body = bytearray()
        while len(body) <= max_bytes and (chunk := await reply.content.read(65536)):
            body += chunk
        charset = reply.charset or "utf-8"
        is_cut = len(body) > max_bytes
        return Response(
            url, reply.status, reply.headers, reply.content_type, charset, bytes(body[:max_bytes]), is_cut
        )
