"""Keeps a big tool result out of the requests: the model gets its two ends, and can read the rest."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .step import Offloaded

    return [Offloaded]


@hookimpl
def register_turn_steps() -> list[object]:
    from .step import Offload

    return [Offload]


@hookimpl
def register_tools() -> list[object]:
    from .reader import Readers

    return [Readers]
