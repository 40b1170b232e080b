"""For `minimal-agent doctor`. It starts nothing, and connects to nothing."""

from minimal_agent import ConfigError
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding
from minimal_agent_plugins._shared.extras import require_extra

from .listing import load


def check(runtime: Runtime) -> list[Finding]:
    try:
        listing = load(runtime.config)
        if listing.enabled:
            require_extra("MCP", "mcp")
    except ConfigError as error:
        return [Finding("error", "mcp", str(error))]
    findings = [Finding("warning", "mcp", problem) for problem in listing.problems]
    for name, server in listing.enabled.items():
        try:
            target = server.program(runtime.config.workspace) if server.command else server.target
            findings.append(Finding("ok", f"mcp {name}", f"{target} (not tried: see mcp list --check)"))
        except ConfigError as error:
            findings.append(Finding("error", f"mcp {name}", f"{error}. See {listing.origins[name]}."))
    return findings
