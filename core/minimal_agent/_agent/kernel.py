"""The built-in plugin, always loaded, through which the upper layers reach the plugin machinery.

`--help` imports this module, so each function imports what it needs.
"""

from typing import TYPE_CHECKING

from .._plugins.markers import hookimpl
from . import hookspecs

if TYPE_CHECKING:
    from .._plugins.loading import Registration


@hookimpl
def register_hookspecs() -> list[object]:
    return [hookspecs]


@hookimpl
def register_services() -> list[object]:
    return []


def check(registration: "Registration") -> None:
    """Raise `PluginError` unless the item keeps the contract of its hook."""
    from .contracts import check_registration

    check_registration(registration)


def check_together(registrations: "list[Registration]") -> None:
    from .contracts import check_projection_names

    check_projection_names(registrations)
