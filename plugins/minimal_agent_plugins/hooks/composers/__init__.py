"""Events that are made of other events: debounces, windows, sequences and deadlines."""

from minimal_agent import hookimpl

requires = ["hooks"]


@hookimpl
def register_services() -> list[object]:
    from .config import ComposersConfig, Definitions

    return [ComposersConfig, Definitions]


@hookimpl
def register_state() -> list[object]:
    from .records import PendingKeys

    return [PendingKeys]


@hookimpl
def register_turn_steps() -> list[object]:
    from .step import ComposerStep

    return [ComposerStep]


@hookimpl
def register_background() -> list[object]:
    from .config import Definitions

    return [Definitions]


@hookimpl(optionalhook=True)
def register_event_kinds() -> list[object]:
    from .config import event_kinds

    return [event_kinds]


@hookimpl(optionalhook=True)
def register_checks() -> list[object]:
    from .config import check

    return [check]
