"""Which model takes over a call that failed, and what it is sent."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .._values.model_errors import AuthenticationError
from .._values.provider import ReasoningConfig

if TYPE_CHECKING:
    from .llm import LLM


def in_order(first: "LLM") -> tuple["LLM", ...]:
    """A model and its fallbacks. One that is resting is the last resort."""
    if not first.fallbacks:
        return (first,)
    now = time.monotonic()
    return tuple(sorted((first, *first.fallbacks), key=lambda each: each.resting_until > now))


def worth_trying(untried: tuple["LLM", ...], failed: "LLM", error: BaseException) -> tuple["LLM", ...]:
    """Those that may get past an error which is not retried again."""
    if failed.gives_way(error):
        return untried
    if isinstance(error, AuthenticationError):
        return tuple(each for each in untried if not same_server(each, failed))
    return ()


def same_server(one: "LLM", other: "LLM") -> bool:
    return one.backend == other.backend and one.endpoint.base_url == other.endpoint.base_url


def extra_for(
    extra: Mapping[str, Any], old: ReasoningConfig | None, new: ReasoningConfig | None, *, same_vendor: bool
) -> dict[str, Any]:
    """Fields that were written for one model, asking for reasoning in another's way.

    The rest mean something only to their own vendor. Another would refuse them, or should not see them.
    """
    old = old or ReasoningConfig()
    dropped = (*old.request_params, old.effort_param)
    kept = {name: value for name, value in extra.items() if same_vendor and name not in dropped}
    if new is None:
        return kept
    effort = extra.get(old.effort_param)
    if effort and effort != old.request_params.get(old.effort_param):
        kept[new.effort_param] = effort
    return new.request_params | kept
