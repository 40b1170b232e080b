"""For `minimal-agent doctor`."""

from minimal_agent.plugins import Runtime, off_loop
from minimal_agent_plugins._shared.checks import Finding

from .api import Environment
from .config import EnvironmentConfig


async def check_sandbox(runtime: Runtime) -> list[Finding]:
    from .confined import ConfinedEnvironment

    chosen = runtime.container.services.get(Environment)
    if chosen is None or chosen.kind is not ConfinedEnvironment:
        return []  # commands run elsewhere, as in a container
    return [await off_loop(_finding, runtime.service(EnvironmentConfig).sandbox)]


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
        return Finding("error", "sandbox", f"no command can run, as {setting} is absent: {fault(setting)}.")
    state = f"{kind.name}: {kind.describe()}, so each one asks" if kind else unconfined
    remedy = fault(AUTO[0]) or 'set environment.sandbox = "auto"'
    return Finding("warning", "sandbox", f"{state}. For the whole sandbox, with {AUTO[0]}: {remedy}.")
