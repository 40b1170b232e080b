"""The app's `auth` for what FastAPI's dependencies do not reach: mounted apps, and Starlette's own routes."""

from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request, Response, WebSocket
from fastapi.routing import APIRoute, APIWebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from .browser import is_page, route_for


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
        route = route_for(self._routes, scope)
        if route is None or isinstance(route.original_route, APIRoute | APIWebSocketRoute):
            return False
        return not is_page(self._routes, scope)


class _PassedOn(Response):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)
