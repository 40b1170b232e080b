"""What plugins are written with, and the machinery that loads and wires them."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from ..internal.loops import PerLoop, off_loop
    from ..internal.prefix import shared_prefix
    from .container import Service
    from .discovery import Installed, installed_plugins
    from .hookspecs import API_VERSION, hookimpl, hookspec
    from .loading import PluginSet, load_plugins
    from .runtime import Runtime
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "..internal.loops": "PerLoop off_loop",
            "..internal.prefix": "shared_prefix",
            ".container": "Service",
            ".discovery": "Installed installed_plugins",
            ".hookspecs": "API_VERSION hookimpl hookspec",
            ".loading": "PluginSet load_plugins",
            ".runtime": "Runtime",
        },
    )

__all__ = [
    "API_VERSION",
    "Installed",
    "PerLoop",
    "PluginSet",
    "Runtime",
    "Service",
    "hookimpl",
    "hookspec",
    "installed_plugins",
    "load_plugins",
    "off_loop",
    "shared_prefix",
]
