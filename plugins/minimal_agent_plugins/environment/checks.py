"""For `minimal-agent doctor`."""

from contextlib import suppress
from pathlib import Path

from minimal_agent.plugins import Runtime, off_loop
from minimal_agent_plugins._shared.checks import Finding

from .api import Environment
from .config import EnvironmentConfig

APPARMOR_LIMIT = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
# Not Ubuntu's own bwrap-userns-restrict, which denies what the sandbox's second layer needs.
_APPARMOR_REMEDY = (
    " AppArmor limits user namespaces here, as on Ubuntu 24.04. To allow them for bubblewrap, run: "
    "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
    "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
)


async def check_sandbox(runtime: Runtime) -> list[Finding]:
    from .confined import ConfinedEnvironment

    chosen = runtime.container.services.get(Environment)
    if chosen is None or chosen.kind is not ConfinedEnvironment:
        return []  # commands run elsewhere, as in a container
    return [await off_loop(_finding, runtime.service(EnvironmentConfig).sandbox)]


async def check_ripgrep(runtime: Runtime) -> list[Finding]:
    from .ripgrep import program

    if await off_loop(program, None):
        return []
    return [Finding("ok", "grep", "install ripgrep to make it faster in a large tree")]


def _finding(setting: str) -> Finding:
    from .sandbox.choice import AUTO, choose, fault, read_only_fault

    unconfined = "commands have all your rights, so each one asks"
    if setting == "none":
        return Finding("warning", "sandbox", f'{unconfined}. Remove environment.sandbox = "none".')
    kind = choose(setting)
    if kind and kind.complete:
        why = read_only_fault(kind)
        asks = f". Commands that only read still ask: {why}" if why else ""
        return Finding("ok", "sandbox", f"{kind.name}: {kind.describe()}{asks}")
    if not kind and setting != "auto":
        text = f"no command can run, as {setting} is absent: {fault(setting)}."
        return Finding("error", "sandbox", text + _namespace_remedy(setting))
    state = f"{kind.name}: {kind.describe()}, so each one asks" if kind else unconfined
    remedy = fault(AUTO[0]) or 'set environment.sandbox = "auto"'
    text = f"{state}. For the whole sandbox, with {AUTO[0]}: {remedy}."
    return Finding("warning", "sandbox", text + _namespace_remedy(AUTO[0]))


def _namespace_remedy(backend: str) -> str:
    """For a bubblewrap that is installed, and fails its self-test."""
    from .sandbox.choice import BACKENDS, fault

    if backend == "bubblewrap" and not BACKENDS[backend].missing() and fault(backend):
        with suppress(OSError):
            if APPARMOR_LIMIT.read_text().strip() == "1":
                return _APPARMOR_REMEDY
    return ""
