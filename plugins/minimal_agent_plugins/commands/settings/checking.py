"""Running one plugin's check, with the services that it uses."""

from collections.abc import Callable
from typing import Any

from minimal_agent.cli import quiet
from minimal_agent.plugins import Runtime, call_needs, installed_plugins, resolved
from minimal_agent_plugins._shared.checks import Finding


async def run_check(check: Callable[..., Any], plugin: str, runtime: Runtime) -> list[Finding]:
    installed = installed_plugins().get(plugin)
    # Ours open what they look at, so that they can explain a failure.
    if installed and installed.first_party:
        return list(await resolved(check(runtime)))
    with quiet():
        # One of its own, so that only this check's services are entered, and a failure is only its own.
        runtime = Runtime(runtime.plugins.selection, runtime.config)
    for component in list(runtime.container.services.values()):
        if component.plugin == plugin and not component.per_session:
            runtime.build(component)
    services = {
        need.parameter: runtime.service(need.kind)
        for need in call_needs(check)
        if not need.optional or runtime.container.offer_for(need, check)
    }
    try:
        await runtime.lifespan.enter()
        return list(await resolved(check(runtime, **services)))
    finally:
        await runtime.aclose()
