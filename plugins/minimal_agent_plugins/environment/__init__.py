"""Where file tools and commands run: the sandbox or a container, and what they cannot reach."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from minimal_agent.plugins import Service

    from .api import Environment, ReadableFolders
    from .confined import ConfinedEnvironment

    return [Service(Environment, ConfinedEnvironment), ReadableFolders]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check_ripgrep, check_sandbox

    return [check_sandbox, check_ripgrep]
