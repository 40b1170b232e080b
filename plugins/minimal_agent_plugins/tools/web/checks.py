"""For `minimal-agent doctor`."""

from minimal_agent import MissingExtraError
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding
from minimal_agent_plugins._shared.extras import has_extra


def check(runtime: Runtime) -> list[Finding]:
    if has_extra("web"):
        return []
    return [Finding("warning", "web", str(MissingExtraError("Each web tool", "web")))]
