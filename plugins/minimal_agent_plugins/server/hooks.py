"""How a plugin adds to the server."""

from collections.abc import Sequence

from minimal_agent.plugins import hookspec


@hookspec
def register_routes() -> Sequence[object] | None:
    """FastAPI `APIRouter`s. They are behind the server's checks of token, Host, Origin and size.

    `minimal_agent_plugins.server.api` has the dependencies that give a route its session, and
    they reach only the request's owner's. A `session_id` in the path or the query is checked anyway. Use
    `@hookimpl(optionalhook=True)` and import inside the hook, so that the plugin loads without the server.
    """
