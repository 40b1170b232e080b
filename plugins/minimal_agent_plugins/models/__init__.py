"""Talking to models: the providers, the embedded model, and a ceiling on how expensive a model may be."""

from typing import TYPE_CHECKING

from minimal_agent import hookimpl

if TYPE_CHECKING:
    from minimal_agent.llm import ModelChooser


def model_chooser() -> "ModelChooser":
    """The kernel asks for this also when the plugin is not selected."""
    from .chooser import Chooser

    return Chooser()


@hookimpl
def register_state() -> list[object]:
    from .api import Lowered
    from .gate import ExpensiveModels

    return [ExpensiveModels, Lowered]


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
