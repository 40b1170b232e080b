"""Whose a request is, and the check that it names no session but that owner's."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Depends, HTTPException
from starlette.requests import HTTPConnection

from minimal_agent import ConfigError
from minimal_agent.session import owner_name
from minimal_agent_plugins._shared.log import log

from .live.api import OwnerHost

_RETURNED = "minimal_agent.auth"
"""The key in a request's scope for what `auth` returned."""


def authenticating(auth: Callable[..., Any]) -> Any:
    """The dependency that runs the app's `auth`, and keeps what it returns."""

    async def authenticate(connection: HTTPConnection, returned: Annotated[Any, Depends(auth)]) -> None:
        connection.scope[_RETURNED] = returned

    return Depends(authenticate)


def owner_of(connection: HTTPConnection) -> str | None:
    """Raises `ConfigError` if `auth` returned something that is no owner."""
    return owner_name(connection.scope.get(_RETURNED))


async def request_owner(connection: HTTPConnection) -> str | None:
    try:
        return owner_of(connection)
    except ConfigError as error:
        # To fall back on the shared space would show each user the others' sessions.
        problem = f"The app's auth must return the owner, or None for one space that all share. {error}"
        log.error("%s", problem)
        raise HTTPException(500, problem) from None


async def owners_host(
    connection: HTTPConnection, owner: Annotated[str | None, Depends(request_owner)]
) -> OwnerHost:
    return OwnerHost(connection.app.state.host, owner)


async def check_session(connection: HTTPConnection, host: Annotated[OwnerHost, Depends(owners_host)]) -> None:
    """Before each of our routes and each plugin's, whatever the route then does with the id.

    It asks the store, since another process may have deleted or assigned a session that is open here.
    """
    named = connection.query_params.getlist("session_id")
    if "session_id" in connection.path_params:
        named.append(str(connection.path_params["session_id"]))
    for session_id in dict.fromkeys(named):
        await host.locate(session_id)
