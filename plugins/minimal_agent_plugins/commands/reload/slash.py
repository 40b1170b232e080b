"""`/reload`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand

if TYPE_CHECKING:
    from minimal_agent import LiveSession


async def _reload(live: "LiveSession", rest: str) -> str:
    if live.busy:
        return "A turn is running. Edits apply by themselves when the next one starts."
    try:
        changed = await live.agent.runtime.current.reload()
    except ConfigError as error:
        raise ConfigError(f"Nothing was reloaded. {error}") from None
    done = f"Reloaded: {', '.join(changed)}." if changed else "Nothing has changed."
    return f"{done} Permissions, the sandbox and caps change only on a restart."


RELOAD = SlashCommand("reload", "Read the settings, skills and pipelines again.", _reload)
