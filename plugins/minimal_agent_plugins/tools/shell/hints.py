"""What to tell the model when a failure looks like the sandbox's doing. Everything here blocks."""

import re
from pathlib import Path

from minimal_agent_plugins._shared.paths import outermost
from minimal_agent_plugins.environment.api import INSTALLATION_REASON, installed_in

_NO_ROUTE = re.compile(
    r"network is unreachable|name resolution|could(n't| not) resolve (host|proxy)|name or service not known"
    r"|nodename nor servname|ENOTFOUND|EAI_AGAIN|ENETUNREACH|dns error"
    r"|(connect|socket|urlopen).{0,200}(permission denied|not permitted)",
    re.IGNORECASE,
)
_NO_CONNECTION = re.compile(r"could(n't| not) connect|failed to (establish|connect)", re.IGNORECASE)
_REFUSED = re.compile(r"connection refused|ECONNREFUSED", re.IGNORECASE)
_LOOPBACK = re.compile(r"localhost|\b127\.\d+\.\d+\.\d+|\b0\.0\.0\.0|::1\b", re.IGNORECASE)
_THROUGH_A_RELAY = re.compile(r"proxy|npm (err|error)|/simple/", re.IGNORECASE)
_DENIED = re.compile(r"read-only file system|permission denied|not permitted|resource busy", re.IGNORECASE)
_WRITE_REFUSED = re.compile(
    r"read-only file ?system|\bEROFS\b|readonly database|operation not permitted", re.IGNORECASE
)
# Programs that fail to write and do not say why.
_WRITE_FAILED = re.compile(
    r"(can't|cannot|could not|couldn't|unable to|failed to) (create|write|lock|open database)"
    r"|not write?able",
    re.IGNORECASE,
)
_CACHE = re.compile(r"CacheWarning|cache path")
_MISSING = re.compile(r"no such file|directory nonexistent", re.IGNORECASE)
_ABSOLUTE = re.compile(r"""(?:^|[\s'"‘])(/(?!bin/|tmp/|usr/)[^\s'":’]+)""")  # noqa: RUF001
# These print files, which may quote any error.
_SHOWS_FILES = re.compile(
    r"\s*(cd [^;&|]*&&\s*)?(cat|grep|rg|head|tail|sed -n|git (diff|log|show|grep|blame))\b"
)
_ON_PROCESSES = re.compile(r"(^|[;&|(\n])\s*(kill|pkill|pgrep|ps|lsof|ss|netstat)\b")
_CLIENT = re.compile(r"\b(curl|wget|nc|http|psql|redis-cli)\b")
_OWN_ERROR = re.compile(r"(ba)?sh: |[a-z]+: |npm ")


def errors_in(command: str, output: str, status: int) -> str:
    """The output that may report a failure. A pipe or a later command hides one from the exit status."""
    if status or not _SHOWS_FILES.match(command):
        return output
    return "\n".join(line for line in output.splitlines() if _OWN_ERROR.match(line))


def write_was_refused(errors: str, status: int) -> bool:
    """For a command that ran read-only. A cache that a run did without does not count."""
    signs = [_WRITE_REFUSED, _WRITE_FAILED] if status else [_WRITE_REFUSED]
    lines = (line for line in errors.splitlines() if not _CACHE.search(line))
    return any(sign.search(line) for line in lines for sign in signs)


def lacked_network(command: str, errors: str) -> bool:
    """A local server that is not running is no matter of the network, but a local proxy or mirror is."""
    if _NO_ROUTE.search(errors):
        return True
    if _LOOPBACK.search(command):
        return False
    unconnected = _NO_CONNECTION.search(errors)
    if _THROUGH_A_RELAY.search(errors):
        return bool(unconnected or _REFUSED.search(errors))
    return bool(unconnected and not _LOOPBACK.search(errors))


def aims_at_a_job(command: str) -> bool:
    """Whether it calls a local server or looks for a process."""
    return bool(_ON_PROCESSES.search(command) or (_CLIENT.search(command) and _LOOPBACK.search(command)))


def missed_a_job(errors: str) -> bool:
    """For a command that ran read-only, and so saw none of the session's processes."""
    return bool(_REFUSED.search(errors) or _NO_CONNECTION.search(errors) or "No such process" in errors)


def path_hints(errors: str, workspace: Path) -> list[str]:
    hints = []
    if _DENIED.search(errors) and (places := installed_in(workspace)):
        hints.append(f"{', '.join(outermost(places))} cannot be changed: {INSTALLATION_REASON}")
    missing = (line for line in errors.splitlines() if _MISSING.search(line))
    if _DENIED.search(errors) or any(
        not Path(path).is_relative_to(workspace) for line in missing for path in _ABSOLUTE.findall(line)
    ):
        hints.append(
            "to reach a path outside the workspace, name it in outside; "
            "secrets, settings and git's hooks and config stay closed"
        )
    return hints
