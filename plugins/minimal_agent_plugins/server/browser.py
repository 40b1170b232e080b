"""How a browser proves that it opened the printed link.

It sends its cookies to every port of a host, so the cookie opens only pages that hold no data. All else
needs a key, which is in the storage of one origin and is good for one port. Neither gives the token away.
"""

import hashlib
import hmac
import json
from base64 import b64encode
from collections.abc import Awaitable, Callable, Sequence
from html import escape

from fastapi import Request
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Match
from starlette.types import Scope

from .api import KEY_HEADER, PAGE_MARK

COOKIE = "minimal_agent_pages"
SCRIPT_PATH = "/access.js"
_SCRIPT = f"""\
// Makes this page's `fetch` send the key that the server's link left in this browser.
{{
  const root = new URL(".", document.currentScript.src);
  const plain = window.fetch;
  window.minimalAgentKey = () => localStorage.getItem(`minimal_agent_key:${{root.pathname}}`);
  window.fetch = async (...given) => {{
    let request = new Request(...given);
    if (minimalAgentKey() && request.url.startsWith(root.href)) {{
      // In this mode a redirect cannot take the key elsewhere.
      request = new Request(request, {{ mode: "same-origin" }});
      request.headers.set("{KEY_HEADER}", minimalAgentKey());
    }}
    return plain(request);
  }};
}}
"""


def _derived(token: str, purpose: str) -> str:
    return hmac.new(token.encode(), purpose.encode(), "sha256").hexdigest()


def cookie_for(token: str) -> str:
    return _derived(token, "pages")


def key_for(token: str, scope: Scope) -> str:
    """For the port that took the connection, since any client can write the `Host` that it likes."""
    return _derived(token, f"port {(scope.get('server') or [None, None])[1]}")


def script() -> Response:
    return Response(_SCRIPT, media_type="text/javascript", headers={"cache-control": "no-cache"})


def sign_in(token: str, request: HTTPConnection, path: str) -> Response:
    """Leaves the cookie and the key, then loads the same address without the token."""
    root = "./" + "../" * (path.count("/") - 1)  # relative, whatever stands in front of us
    code = (
        f"const root = new URL({json.dumps(root)}, location), next = new URL(location);"
        f'localStorage.setItem("minimal_agent_key:" + root.pathname, "{key_for(token, request.scope)}");'
        'next.searchParams.delete("token"); location.replace(next);'
    )
    allowed = b64encode(hashlib.sha256(code.encode()).digest()).decode()
    headers = {
        "content-security-policy": f"default-src 'none'; script-src 'sha256-{allowed}'",
        "referrer-policy": "no-referrer",
        "cache-control": "no-store",
    }
    response = HTMLResponse(
        f"<!doctype html><title>minimal_agent</title><script>{code}</script>"
        "<p>Signing in. This needs JavaScript and the browser's storage.",
        headers=headers,
    )
    secure = request.scope["scheme"] == "https"
    response.set_cookie(
        COOKIE, cookie_for(token), max_age=365 * 86400, httponly=True, samesite="lax", secure=secure
    )
    return response


def is_page(routes: Sequence[BaseRoute], scope: Scope) -> bool:
    """By the route that will answer, so that a user's own "/" does not inherit the web chat's mark."""
    if scope.get("method") not in ("GET", "HEAD"):
        return False
    route = route_for(routes, scope)
    return route is not None and hasattr(route.endpoint or getattr(route, "app", None), PAGE_MARK)


def route_for(routes: Sequence[BaseRoute], scope: Scope) -> RouteContext | None:
    """The one that will answer this request."""
    matching = (each for each in iter_route_contexts(routes) if each.matches(dict(scope))[0] == Match.FULL)
    return next(matching, None)


def with_script(docs: Callable[[Request], Awaitable[Response]]) -> Callable[[Request], Awaitable[Response]]:
    """One of FastAPI's docs pages, whose requests then carry the key."""

    async def endpoint(request: Request) -> Response:
        response = await docs(request)
        if not isinstance(response, HTMLResponse):
            return response
        address = escape(request.scope.get("root_path", "").rstrip("/") + SCRIPT_PATH)
        html = bytes(response.body).decode().replace("<head>", f'<head><script src="{address}"></script>', 1)
        return HTMLResponse(html, headers={"content-security-policy": "frame-ancestors 'none'"})

    return endpoint
