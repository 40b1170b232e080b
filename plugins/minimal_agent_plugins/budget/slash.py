"""`/cost` and `/budget`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand

if TYPE_CHECKING:
    from minimal_agent.live import LiveSession

    from .caps import Caps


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

    is_owned = live.session.owner is not None
    caps, spending = await live.session.provide(Caps), await live.session.provide(Spending)
    if not caps or not spending:
        raise ConfigError("The 'budget' plugin is not selected.")
    if words := rest.replace("=", " ").split(maxsplit=1):
        if len(words) == 1:
            raise ConfigError("Give a cap and its value, or `default`: /budget session_usd 2")
        typed = words[1].strip().removeprefix("$")
        value = None if typed.lower() == "default" else typed
        async with live.session.held():
            if is_owned:
                _check_lowers(caps, words[0], value)
            caps.tighten(words[0], value)
    lines = []
    for each in await spending.status(live.agent.name):
        show = ("${:,.4f}" if each.unit == "usd" else "{:,.0f}").format
        held = f", and {show(each.reserved)} reserved" if each.reserved else ""
        unconfirmed = f" ({show(each.unconfirmed)} unconfirmed)" if each.unconfirmed else ""
        lines.append(f"- `{each.key}` {show(each.spent)} of {show(each.cap)}{unconfirmed}{held}")
    if is_owned:
        return (
            "\n".join(lines)
            or "You have no cap of your own. Set one for this session: `/budget session_usd 2`."
        )
    if rate := caps.get().calls_per_minute:
        lines.append(f"- `budget.calls_per_minute` {rate:,}")
    return "\n".join(lines) or (
        "No cap is set. Set one under `[budget]`, such as `daily_usd = 5`, or for this session: "
        "`/budget session_usd 2`."
    )


def _check_lowers(caps: "Caps", key: str, value: str | None) -> None:
    """An owner cannot undo what the app set for the session, or try values to learn what others spent."""
    from .caps import parse_cap
    from .config import is_private

    key, cap = parse_cap(key, value)
    if not is_private(key):
        raise ConfigError("You can lower only the caps that start with run_, session_ or owner_.")
    now = getattr(caps.get(), key)
    if cap is None or (now is not None and cap > now):
        raise ConfigError(f"You can only lower budget.{key}.")


COMMANDS = [
    SlashCommand("cost", "Show what this session has spent.", _cost, for_owners=True),
    SlashCommand(
        "budget", "Show how much of each cap is used, or lower one.", _budget, "[KEY VALUE]", for_owners=True
    ),
]
