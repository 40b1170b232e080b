"""The app's `auth` for what FastAPI's dependencies do not reach: mounted apps, and Starlette's own routes."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.routing import APIRoute, APIWebSocketRoute, iter_route_contexts
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from .browser import is_page


class AuthForMounts:
    """It goes round the router, so that the app's exception handlers answer a refusal."""

    def __init__(self, app: FastAPI, dependencies: Sequence[Any]) -> None:
        self._routes = app.router.routes
        self._router = router = app.router.middleware_stack

        async def request(request: Request) -> Response:
            return _PassedOn(router)

        async def socket(socket: WebSocket) -> None:
            await router(socket.scope, socket.receive, socket.send)

        options: dict[str, Any] = {"dependencies": dependencies, "dependency_overrides_provider": app}
        self._gates = {
            "http": APIRoute("/", request, **options).app,
            "websocket": APIWebSocketRoute("/", socket, **options).app,
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gate = self._gates.get(scope["type"])
        await (gate if gate and self._needs_gate(scope) else self._router)(scope, receive, send)

    def _needs_gate(self, scope: Scope) -> bool:
        for route in iter_route_contexts(self._routes):
            if route.matches(dict(scope))[0] == Match.FULL:
                has_dependencies = isinstance(route.original_route, APIRoute | APIWebSocketRoute)
                return not (has_dependencies or is_page(self._routes, scope))
        return False


class _PassedOn(Response):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
