"""Who may talk to the server."""

import hmac
import ipaddress
import os
import secrets
from collections.abc import Collection, Sequence
from urllib.parse import urlsplit

from attrs import define
from filelock import FileLock
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from minimal_agent.config import user_dir

from . import browser, sign_in_page
from .api import JSON, KEY_HEADER, SIGNED

MAX_BODY = 24 << 20
_TOO_LARGE = f"The request is over the limit of {MAX_BODY >> 20} MiB."
_WRONG_HOST = "That Host is not one of this server's names. Add it with allowed_hosts, or --allow-host."
_WRONG_ORIGIN = "Pages from that Origin may not use this server. Add it with allowed_origins."
_NO_TOKEN = (
    "This needs the server's token. Open the link that it printed, or send: Authorization: Bearer TOKEN"
)
_NO_KEY = (
    f"{_NO_TOKEN}. In a browser, only a route marked with App.page opens by its address. "
    f"Others are for the fetch() of a page that loads {browser.SCRIPT_PATH}."
)


def saved_token() -> str:
    """Never from `.env`, where a cloned repository could choose it."""
    if token := os.environ.get("MINIMAL_AGENT_TOKEN", "").strip():
        return token
    path = user_dir() / "token"
    user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(user_dir() / "token.lock"):
        path.touch(mode=0o600)
        if not path.read_text().strip():
            path.write_text(secrets.token_urlsafe(32))
        return path.read_text().strip()


@define(eq=False)
class Access:
    """Before every route, the user's own too."""

    _app: ASGIApp
    _token: str | None
    _hosts: Collection[str]
    _origins: Collection[str]
    _routes: Sequence[BaseRoute]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if (response := self._intercept(HTTPConnection(scope))) is None:
            return await self._app(scope, _limited(receive), send)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        return await response(scope, receive, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        headers, method = request.headers, request.scope.get("method", "GET")
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        if not self._is_ours(host, (request.scope.get("server") or [None])[0]):
            return _refuse(400, _WRONG_HOST)
        same_origin = (origin or "").lower() in (f"http://{host}", f"https://{host}")
        if origin and not same_origin and origin not in self._origins:
            return _refuse(403, _WRONG_ORIGIN)
        length = headers.get("content-length", "0")
        if length.isdecimal() and (len(length) > 12 or int(length) > MAX_BODY):
            return _refuse(413, _TOO_LARGE)
        if path.startswith(SIGNED) and method == "POST":
            return None
        if request.scope.get("method") == "GET":
            if path == browser.SCRIPT_PATH:
                return browser.script()
            if self._token and _same(request.query_params.get("token", "").strip(), self._token):
                return browser.sign_in(self._token, request, path)
            if self._token and (problem := self._why_sign_in(request, self._token, path)) is not None:
                return sign_in_page.response(problem)
        if self._token and not self._admits(request, self._token):
            detail = _NO_KEY if browser.COOKIE in request.cookies else _NO_TOKEN
            return _refuse(401, detail, {"www-authenticate": "Bearer"})
        # These are the types that a page can send to another site without asking.
        kind = headers.get("content-type", "").partition(";")[0].strip().lower()
        simple = kind == "text/plain" or (path.startswith("/api/") and "form" in kind)
        if simple and method != "GET":
            return _refuse(415, "Send JSON, with Content-Type: application/json.")
        return None

    def _why_sign_in(self, request: HTTPConnection, token: str, path: str) -> str | None:
        """What the sign-in page tells a person who opened this address, or None if they are not shown it."""
        if "text/html" not in request.headers.get("accept", ""):
            return None
        given = request.query_params.get("token")
        # The web chat asks for the page with an empty token, when it has a cookie but not this port's key.
        asked = given is not None and path == "/" and browser.is_page(self._routes, request.scope)
        if not asked and self._admits(request, token):
            return None
        if given:
            return "That is not this server's token."
        signed_in = _same(request.cookies.get(browser.COOKIE), browser.cookie_for(token))
        return _NO_KEY if signed_in and not asked else ""

    def _admits(self, request: HTTPConnection, token: str) -> bool:
        scope = request.scope
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(bearer.strip(), token)
        # A page cannot give a WebSocket a header.
        in_query = request.query_params.get("key") if scope["type"] == "websocket" else None
        if _same(request.headers.get(KEY_HEADER, in_query), browser.key_for(token, scope)):
            return True
        cookie = request.cookies.get(browser.COOKIE)
        return _same(cookie, browser.cookie_for(token)) and browser.is_page(self._routes, scope)

    def _is_ours(self, host: str, reached: str | None) -> bool:
        """`reached` is the address that took the connection, or a test client's name for it."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            if name in ("localhost", reached, *self._hosts) or "*" in self._hosts:
                return True
            # On all interfaces any address may be ours, and only a name can be rebound to us.
            return ipaddress.ip_address(name).is_loopback or bool({"0.0.0.0", "::"} & {*self._hosts})
        except ValueError:
            return False


def _same(given: str | None, secret: str) -> bool:
    return given is not None and hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _refuse(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSON({"detail": detail}, status, headers)


def _limited(receive: Receive) -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return counted
