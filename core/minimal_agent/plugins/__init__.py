"""What plugins are written with, and the machinery that loads and wires them."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from ..internal.loops import PerLoop, finish, off_loop
    from ..internal.prefix import shared_prefix
    from .container import Component
    from .discovery import Installed, installed_plugins
    from .hookspecs import API_VERSION, hookimpl, hookspec
    from .injection import with_services
    from .loading import PluginSet
    from .needs import plugin_of
    from .runtime import Runtime
    from .selection import BASE, Selection, select, select_configured
    from .service import Service
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "..internal.loops": "PerLoop finish off_loop",
            "..internal.prefix": "shared_prefix",
            ".container": "Component",
            ".discovery": "Installed installed_plugins",
            ".hookspecs": "API_VERSION hookimpl hookspec",
            ".injection": "with_services",
            ".loading": "PluginSet",
            ".needs": "plugin_of",
            ".runtime": "Runtime",
            ".selection": "BASE Selection select select_configured",
            ".service": "Service",
        },
    )

__all__ = [
    "API_VERSION",
    "BASE",
    "Component",
    "Installed",
    "PerLoop",
    "PluginSet",
    "Runtime",
    "Selection",
    "Service",
    "finish",
    "hookimpl",
    "hookspec",
    "installed_plugins",
    "off_loop",
    "plugin_of",
    "select",
    "select_configured",
    "shared_prefix",
    "with_services",
]
