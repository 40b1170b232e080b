"""`/prefer`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, markdown_text

if TYPE_CHECKING:
    from minimal_agent import LiveSession


async def _prefer(live: "LiveSession", rest: str) -> str:
    from .api import Preferences

    preferences = await live.session.provide(Preferences)
    if preferences is None:
        raise ConfigError("The 'preferences' plugin is not selected.")
    key, _, value = rest.strip().partition(" ")
    if key:
        async with live.session.held():
            preferences.set(key, value.strip() or None)
    return "\n".join(
        f"- `{name}`: {markdown_text('not set' if each is None else str(each))}"
        for name, each in preferences.get()
    )


PREFER = SlashCommand(
    "prefer", "Show preferences, or set one for this session.", _prefer, "[KEY [VALUE]]", for_owners=True
)
