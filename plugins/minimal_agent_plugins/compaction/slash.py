"""`/compact`."""

from typing import TYPE_CHECKING

from minimal_agent.cli import SlashCommand

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def _compact(live: "LiveSession", rest: str) -> str:
    from .api import compact, context_use

    before = await context_use(live.agent, live.session)
    after = await compact(live.agent, live.session, rest)
    if after is None:
        return "The conversation will be summarised before the next call."
    if after == before:
        return "There is nothing to summarise."
    return f"Summarised: from about {before.tokens:,} tokens to {after.tokens:,}."


COMMANDS = [
    SlashCommand(
        "compact", "Summarise the conversation, to free context.", _compact, "[WHAT TO KEEP]", for_owners=True
    )
]
