"""A turn's services, made from its session's owner. They need no request, so a restart has them too."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from attrs import evolve

from minimal_agent.errors import ConfigError, MinimalAgentError, log_error
from minimal_agent.plugins import off_loop, resolved

from .session import SessionDriver

# The owner is `Any` so that an app whose auth never returns None can annotate it as `str`.
ServicesOf = Callable[[Any], Mapping[Any, object] | Awaitable[Mapping[Any, object]]]


async def give_services(services_of: ServicesOf, live: SessionDriver) -> None:
    try:
        # In a thread, since a plain function may ask a database.
        made = await resolved(await off_loop(services_of, live.session.owner))
    except Exception as error:
        # The app's own error is for its log, and not for its user.
        log_error("The services function failed.", error)
        raise MinimalAgentError("The server could not prepare this turn. Its log has the cause.") from error
    if not isinstance(made, Mapping):
        raise ConfigError(f"The services function must return objects by type, not {type(made).__name__}.")
    live.options = evolve(live.options, services=made)
