"""Each skill and each command file as a slash command."""

from functools import partial
from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, SlashSource

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

    from .command_files import CommandFile


async def _use(name: str, live: "LiveSession", rest: str) -> str:
    # Through the tool, so that guards see it and compaction keeps it.
    await live.post(f'Load the skill "{name}" with the skill tool, and follow it.\n\n{rest}'.strip())
    return ""


async def _skills(live: "LiveSession") -> list[SlashCommand]:
    from minimal_agent.tools import Catalog

    from .tool import SkillTool

    catalog = await live.session.provide(Catalog)
    tool = catalog.by_name.get(SkillTool.name) if catalog else None
    if not (catalog and isinstance(tool, SkillTool)) or catalog.withheld(tool):
        return []
    return [
        SlashCommand(
            name,
            f"({each.plugin}) {each.description}" if each.plugin else each.description,
            partial(_use, name),
            for_owners=True,
        )
        for name, each in tool.skills.items()
        if each.is_for_user
    ]


async def _send(command: "CommandFile", live: "LiveSession", rest: str) -> str:
    if command.problem:
        raise ConfigError(f"{command.path} cannot be used: {command.problem}.")
    message = command.message(rest)
    if not message.strip():
        raise ConfigError(f"/{command.name} needs arguments.")
    await live.post(message)
    return ""


async def _command_files(live: "LiveSession") -> list[SlashCommand]:
    from minimal_agent.plugins import off_loop, resource_folders

    from .command_files import discover_commands

    spec = live.agent.spec
    # They are the operator's own prompts, which no owner is shown.
    if not spec.enable_skills or live.session.owner is not None:
        return []
    packaged = resource_folders(live.agent.runtime.plugins)
    return [
        SlashCommand(each.name, each.description or "(cannot be used)", partial(_send, each), each.hint)
        for each in await off_loop(discover_commands, spec.workspace_root, packaged)
    ]


COMMANDS = [SlashSource(_skills), SlashSource(_command_files)]
