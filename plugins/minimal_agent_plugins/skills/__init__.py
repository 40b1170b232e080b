"""Agent Skills: instructions that the model loads when it needs them."""

from minimal_agent import hookimpl


@hookimpl
def register_services() -> list[object]:
    from .offer import SkillLibrary

    return [SkillLibrary]


@hookimpl
def register_tools() -> list[object]:
    from .offer import SkillLibrary

    return [SkillLibrary]


@hookimpl
def register_context_sources() -> list[object]:
    from .offer import AvailableSkills

    return [AvailableSkills]


@hookimpl
def register_commands() -> list[object]:
    from .slash import COMMANDS

    return [*COMMANDS]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .checks import check

    return [check]


@hookimpl(optionalhook=True)
def register_installers() -> list[object]:
    from pathlib import Path

    from minimal_agent_plugins.tools.install.api import Installer

    from .format import SkillError, parse_skill

    def check(text: str, name: str, workspace: Path) -> None:
        if notes := parse_skill(text, Path(name, "SKILL.md")).notes:  # what we write keeps to the format
            raise SkillError(notes[0])

    return [Installer("skill", "skills/{name}/SKILL.md", check)]
