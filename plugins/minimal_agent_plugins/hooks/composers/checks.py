"""For `minimal-agent doctor`."""

from minimal_agent import ConfigError
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding

from .config import Definitions


def check(runtime: Runtime) -> list[Finding]:
    try:
        names = ", ".join(runtime.service(Definitions).get())
    except ConfigError as error:
        return [Finding("error", "composers", str(error))]
    return [Finding("ok", "composers", names)] if names else []
