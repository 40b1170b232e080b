"""Agent Skills: instructions that the model loads when it needs them."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from .offer import SkillLibrary

    return [SkillLibrary]


@hookimpl
def register_tools() -> list[object]:
    from .offer import SkillTools

    return [SkillTools]


@hookimpl
def register_context_sources() -> list[object]:
    from .offer import AvailableSkills

    return [AvailableSkills]


@hookimpl
def register_commands() -> list[object]:
    from .slash import COMMANDS

    return [*COMMANDS]
