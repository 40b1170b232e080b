"""`App`: a FastAPI application around one agent or several."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from minimal_agent import Agent, ConfigError, MinimalAgentError, MissingExtraError, SessionManager, Settings
from minimal_agent.cli import echo
from minimal_agent.plugins import PluginSet, Selection, select

from .live.api import Host, runner_of
from .live.approving import MayApprove
from .live.owners_services import ServicesOf

try:
    import uvicorn
    from fastapi import APIRouter, Depends, FastAPI
    from fastapi.exceptions import RequestValidationError
    from sse_starlette.sse import AppStatus
    from starlette.middleware import Middleware
    from starlette.routing import Route
    from starlette.types import ASGIApp

    from . import errors, live_routes, stored_routes
    from .access import Access, saved_token
    from .api import SIGNED, page
    from .browser import with_script
    from .mounts import AuthForMounts
    from .owners import authenticating, check_session
except ModuleNotFoundError as error:
    raise MissingExtraError("The server", "server") from error


def _several(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _served_by_default(agents: Collection[Agent]) -> Selection:
    """`standard` and the agents' own plugins, but for those that were left out and no agent has."""
    selections = [agent.runtime.plugins.selection for agent in agents]
    own = [name for agent in agents for name in agent.runtime.plugins.names]
    objects = {each.name: each for selection in selections for each in selection.objects}
    left_out = {name for selection in selections for name in selection.excluded} - {"server", *own}
    chosen = select(["standard", *(objects.get(name, name) for name in own)])
    return Selection(tuple(name for name in chosen.names if name not in left_out), objects=chosen.objects)


class App(FastAPI):
    """A FastAPI application that serves one agent or several, with their plugins' routes."""

    page = staticmethod(page)

    def __init__(
        self,
        *,
        agents: Agent | Mapping[str, Agent],
        sessions_dir: Path | str | None = None,
        token: str | None = None,
        auth: Callable[..., Any] | None = None,
        services: ServicesOf | None = None,
        may_approve: MayApprove | None = None,
        allowed_hosts: Iterable[str] = (),
        allowed_origins: Iterable[str] = (),
        plugins: Iterable[str] | Selection | None = None,
        **options: Any,
    ) -> None:
        """`auth` is a dependency of every route and mount, in place of the token. What it returns is the
        request's owner: a string, an int or a UUID, or None for the shared space. `services` is called with
        a session's owner before each of its turns, and returns that turn's. An owner may approve a call in
        their own session only if `may_approve(owner, question)` is true. `options` are FastAPI's.

        `sessions_dir` is for the agents that have no `SessionManager` of their own. `plugins` chooses
        whose routes and slash commands are served: by default `standard` and the agents', less
        those that they deselect.
        """
        if auth:
            options["dependencies"] = [authenticating(auth), *options.get("dependencies", ())]
        super().__init__(**{"title": "minimal_agent", **options})
        if auth:
            self.router.middleware_stack = AuthForMounts(self, [authenticating(auth)])
        self.agents = {"default": agents} if isinstance(agents, Agent) else dict(agents)
        self.token = None if auth else token or saved_token()
        self._hosts = {name.lower() for name in _several(allowed_hosts)}
        self._origins = {origin.rstrip("/") for origin in _several(allowed_origins)}
        self._link: str | None = None
        self._server: uvicorn.Server | None = None
        self._failure: MinimalAgentError | None = None
        for agent in self.agents.values():
            if agent.session_manager.is_default:
                agent.session_manager = SessionManager(base_dir=sessions_dir or Settings().SESSIONS_DIR)
        if plugins is None:
            plugins = _served_by_default(self.agents.values())
        elif not isinstance(plugins, Selection):
            plugins = select(["server", *plugins])
        loaded = PluginSet(plugins, ["register_commands"])
        self.state.host = Host(
            self.agents, runner=runner_of(self.agents), services=services, may_approve=may_approve
        )
        self.state.plugins = loaded
        self.state.commands = [each.item for each in loaded.registrations]
        self._checks = [Depends(check_session)] if auth else []
        self._guard_docs()
        self._users_lifespan = self.router.lifespan_context
        self.router.lifespan_context = self._lifespan
        self.add_exception_handler(MinimalAgentError, errors.explain)
        self.add_exception_handler(RequestValidationError, errors.explain)
        self._routers: list[APIRouter] = loaded.collect("register_routes")
        for router in (stored_routes.router, live_routes.router):
            self.include_router(router, dependencies=self._checks)

    def _guard_docs(self) -> None:
        """FastAPI adds its docs as plain routes, which no dependency covers."""
        for route in [each for each in self.router.routes if type(each) is Route]:
            self.router.routes.remove(route)
            endpoint = page(with_script(route.endpoint))
            self.add_api_route(route.path, endpoint, include_in_schema=False, response_model=None)

    def build_middleware_stack(self) -> ASGIApp:
        """Add the plugins' routes and the access check. FastAPI calls it as it starts."""
        # Last, so that a route of the user's own, such as "/", wins over a plugin's.
        while self._routers:
            router = self._routers.pop(0)
            if router.prefix.startswith(SIGNED.rstrip("/")):
                self.router.routes.extend(router.routes)  # past the auth dependency too
            else:
                self.include_router(router, dependencies=self._checks)
        # Innermost, so that the user's CORS middleware can answer a preflight.
        self.user_middleware.append(
            Middleware(Access, self.token, self._hosts, self._origins, self.router.routes)
        )
        return super().build_middleware_stack()

    @asynccontextmanager
    async def _lifespan(self, app: Any) -> AsyncIterator[Any]:
        async with self._users_lifespan(app) as state, AsyncExitStack() as stack:
            if not self._link:
                await self._prepare()
            try:
                await stack.enter_async_context(self.state.host)
            except MinimalAgentError as error:
                if not self._server:
                    raise
                # Raised by a_serve, since uvicorn would print a traceback.
                self._failure, self._server.should_exit = error, True
            else:
                if self._link:
                    echo(f"Open {self._link}", err=True)
                elif self.token:
                    echo(f"Open this server once with /?token={quote(self.token)}", err=True)
            yield state

    async def _prepare(self) -> None:
        """Loading an embedded model stalls the loop, so it is done before anyone is served."""
        for name, agent in self.agents.items():
            try:
                await agent.llm.prepare()
            except MinimalAgentError as error:
                echo(f"The agent {name!r} is not ready: {error}", err=True)

    def serve(self, host: str = "127.0.0.1", port: int = 8000, **options: Any) -> None:
        """Serve until Ctrl-C. `options` are uvicorn's."""
        with suppress(KeyboardInterrupt):
            asyncio.run(self.a_serve(host, port, **options))

    async def a_serve(self, host: str = "127.0.0.1", port: int = 8000, **options: Any) -> None:
        """The same as `serve`, on the running event loop."""
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            raise ConfigError(
                f"Cannot listen on {host} port {port}: {cause}. Choose another with --port, or port=."
            ) from None
        with listener:
            # Accepted sockets inherit this. Without it, small events wait for each other's acknowledgement.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._hosts.add(host.lower())
            shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            scheme = "https" if options.get("ssl_certfile") else "http"
            query = f"?token={quote(self.token)}" if self.token else ""
            self._link = f"{scheme}://{shown}:{listener.getsockname()[1]}/{query}"
            await self._prepare()  # here, where Ctrl-C can still stop a download
            AppStatus.should_exit = False  # an earlier server's Ctrl-C would end every stream at once
            # The access log would hold the token.
            settings = {"log_level": "warning", "timeout_graceful_shutdown": 5, **options}
            self._server, self._failure = uvicorn.Server(uvicorn.Config(self, **settings)), None
            await self._server.serve([listener])
            if self._failure:
                raise self._failure
