"""What to tell the model when a failure looks like the sandbox's doing."""

import re
from pathlib import Path

from minimal_agent_plugins._shared.paths import outermost
from minimal_agent_plugins.environment.api import INSTALLATION_REASON, installed_in

_NETWORK = re.compile(
    r"network is unreachable|name resolution|could(n't| not) (resolve|connect)|name or service not known"
    r"|nodename nor servname|ENOTFOUND|EAI_AGAIN|ENETUNREACH|dns error|failed to (establish|connect)"
    r"|connection refused|(connect|socket|urlopen).{0,200}(permission denied|not permitted)",
    re.IGNORECASE,
)
_DENIED = re.compile(r"read-only file system|permission denied|not permitted|resource busy", re.IGNORECASE)
_MISSING = re.compile(r"no such file|directory nonexistent", re.IGNORECASE)
_ABSOLUTE = re.compile(r"""(?:^|[\s'"‘])(/(?!bin/|tmp/|usr/)[^\s'":’]+)""")  # noqa: RUF001


def sandbox_hints(output: str, workspace: Path, network: bool) -> list[str]:
    """Blocks."""
    hints = []
    if _DENIED.search(output) and (places := installed_in(workspace)):
        hints.append(f"{', '.join(outermost(places))} cannot be changed: {INSTALLATION_REASON}")
    if not network and _NETWORK.search(output):
        hints.append("to reach the network, run it again with network=true")
    missing = (line for line in output.splitlines() if _MISSING.search(line))
    if _DENIED.search(output) or any(
        not Path(path).is_relative_to(workspace) for line in missing for path in _ABSOLUTE.findall(line)
    ):
        hints.append(
            "to reach a path outside the workspace, name it in outside; "
            "secrets, settings and git's hooks and config stay closed"
        )
    return hints
