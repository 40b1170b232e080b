"""The built-in plugin, always loaded, through which the upper layers reach the plugin machinery.

`--help` imports this module, so each function imports what it needs.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._plugins.calling import Registration
from .._plugins.markers import hookimpl
from . import hookspecs
from .hookspecs import HookSpecs, Services

if TYPE_CHECKING:
    from .._plugins.container import WiringRules

_CALLED_ON_DEMAND = ("register_hookspecs", "register_forgetters")
HOOKS = tuple(
    name for name in vars(hookspecs) if name.startswith("register_") and name not in _CALLED_ON_DEMAND
)


@hookimpl
def register_hookspecs() -> HookSpecs:
    return [hookspecs]


@hookimpl
def register_services() -> Services:
    from .._model.payers import DirectCalls
    from .._plugins.service import Service
    from .direct_calls import DirectCallGates

    return [Service(DirectCalls, DirectCallGates)]


def wiring_rules() -> "WiringRules":
    """What the container must know of sessions, tools and models."""
    from .._engine.session.parts import RULES

    return RULES


def check(registrations: Sequence[Registration], unique_names: bool) -> None:
    from .contracts import check_names, check_registration

    for each in registrations:
        check_registration(each)
    if unique_names:
        check_names(registrations)
