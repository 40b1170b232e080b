"""`/cost` and `/budget`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession


async def _cost(live: "LiveSession", rest: str) -> str:
    from minimal_agent_plugins._shared.usage_text import describe_cost

    if not (usage := live.session.usage):
        return "Nothing has been spent in this session."
    cost = "unknown, since a model has no price" if usage.cost_usd is None else f"**{describe_cost(usage)}**"
    about = "about " if usage.estimated else ""
    return (
        f"The cost of this session and its sub-agents is {cost}.\n\n"
        f"- Input: {about}{usage.prompt_tokens:,} tokens, {usage.cached_tokens or 0:,} of them cached\n"
        f"- Output: {about}{usage.completion_tokens:,} tokens"
    )


async def _budget(live: "LiveSession", rest: str) -> str:
    from .api import Caps, Spending

    caps, spending = await live.session.provide(Caps), await live.session.provide(Spending)
    if not caps or not spending:
        raise ConfigError("The 'budget' plugin is not selected.")
    if words := rest.replace("=", " ").split(maxsplit=1):
        if len(words) == 1:
            raise ConfigError("Give a cap and its value, or `default`: /budget session_usd 2")
        value = words[1].strip().removeprefix("$")
        async with live.session.held():
            caps.tighten(words[0], None if value.lower() == "default" else value)
    lines = []
    for each in await spending.status(live.agent.name):
        show = ("${:,.4f}" if each.unit == "usd" else "{:,.0f}").format
        held = f", and {show(each.reserved)} reserved" if each.reserved else ""
        unconfirmed = f" ({show(each.unconfirmed)} unconfirmed)" if each.unconfirmed else ""
        lines.append(f"- `{each.key}` {show(each.spent)} of {show(each.cap)}{unconfirmed}{held}")
    if rate := caps.get().calls_per_minute:
        lines.append(f"- `budget.calls_per_minute` {rate:,}")
    return "\n".join(lines) or (
        "No cap is set. Set one under `[budget]`, such as `daily_usd = 5`, or for this session: "
        "`/budget session_usd 2`."
    )


COMMANDS = [
    SlashCommand("cost", "Show what this session has spent.", _cost),
    SlashCommand("budget", "Show how much of each cap is used, or lower one.", _budget, "[KEY VALUE]"),
]
