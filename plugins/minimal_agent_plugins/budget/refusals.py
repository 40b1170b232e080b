"""Why a call is refused, in words for the operator or for an owner."""

from minimal_agent.llm import LimitReached, PlannedCall
from minimal_agent_plugins._shared.log import log

from .config import is_private
from .ledger import UNCONFIRMED, Cap, Standing
from .worst_case import WorstCase, unpriced_tier


def for_operator(call: PlannedCall, text: str, key: str) -> LimitReached:
    """A refusal that only the operator can act on. An owner is told no more than that, and it is logged."""
    if call.owner:
        log.warning("An owner's call was refused. %s", text)
        text = f"Stopped at a limit of this service ({key}). Its operator has the details."
    return LimitReached(text, key=key)


def at_cap(cap: Cap, now: dict[str, Standing], worst: WorstCase, waited: bool, origin: str) -> LimitReached:
    standing, note = now[cap.account], cap.note(now[cap.account + UNCONFIRMED].spent.of(cap.unit))
    spent, needed = standing.spent.of(cap.unit), worst.at(worst.least).amount.of(cap.unit)
    held = f", other calls still hold {cap.show(standing.reserved.of(cap.unit))}" if waited else ""
    return LimitReached(
        f"Stopped at the cap {cap}: {cap.show(spent)} spent{note}{held}, and the next call "
        f"could take {cap.show(needed)} or more.{origin}",
        key=cap.key,
        extendable=True,
    )


def unpriced(call: PlannedCall, cap: Cap) -> LimitReached:
    for tool in call.request.provider_tools:
        if tool.usd_per_use is None:
            text = f"The fee for the provider tool {tool.definition['type']!r} is unknown"
            return for_operator(call, f"{text}, so {cap} cannot be kept. Give its usd_per_use.", cap.key)
    where = f" in the service tier {tier!r}" if (tier := unpriced_tier(call)) else ""
    text = f"The price of {call.llm.model}{where} is unknown, so {cap} cannot be kept."
    if call.llm.prices_trusted:
        remedy = (
            "Set input_usd_per_mtok and output_usd_per_mtok under [llm] or the model's class, or "
            "cap tokens instead."
        )
        if is_private(cap.key):
            return LimitReached(f"{text} {remedy}", key=cap.key)
    else:
        remedy = "The workspace's input_usd_per_mtok and output_usd_per_mtok count after: minimal-agent trust"
    return for_operator(call, f"{text} {remedy}", cap.key)
