"""Keeps requests small enough for the model: summaries, offloaded results and recovery from refusals."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .gauge import Gauge
    from .plan import Planned

    return [Gauge, Planned]


@hookimpl
def register_services() -> list[object]:
    from .compactor import Compactor

    return [Compactor]


@hookimpl
def register_projections() -> list[object]:
    from .projections import Compacting, Window

    return [Compacting, Window]


@hookimpl
def register_turn_steps() -> list[object]:
    from .step import CompactionStep

    return [CompactionStep]


@hookimpl
def register_middleware() -> list[object]:
    from .overflow import CompactOnOverflow

    return [CompactOnOverflow]


@hookimpl(specname="register_middleware", tryfirst=True)
def register_outermost_middleware() -> list[object]:
    from .overflow import CompactOnByteLimit

    return [CompactOnByteLimit]


@hookimpl
def register_commands() -> list[object]:
    from .slash import COMMANDS

    return [*COMMANDS]
