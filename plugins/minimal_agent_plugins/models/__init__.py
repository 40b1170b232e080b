"""Talking to models: the providers, the embedded model, and a ceiling on how expensive a model may be."""

from minimal_agent import hookimpl


@hookimpl
def register_state() -> list[object]:
    from .api import Lowered
    from .gate import DearModels

    return [DearModels, Lowered]


@hookimpl
def register_services() -> list[object]:
    from .api import Ceiling

    return [Ceiling]


@hookimpl
def register_budget_gates() -> list[object]:
    from .gate import ModelGate

    return [ModelGate]


@hookimpl
def register_commands() -> list[object]:
    from .slash import COMMANDS

    return [*COMMANDS]
