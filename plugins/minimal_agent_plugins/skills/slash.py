"""Each skill as a slash command."""

from functools import partial
from typing import TYPE_CHECKING

from minimal_agent.cli import SlashCommand, SlashSource

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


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
        SlashCommand(name, each.description, partial(_use, name), for_owners=True)
        for name, each in tool.skills.items()
    ]


COMMANDS = [SlashSource(_skills)]
