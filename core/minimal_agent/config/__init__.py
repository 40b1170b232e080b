"""Settings from the environment and from layered files."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .environment import Settings, settings
    from .layers import Config, Layer, user_dir
    from .tables import ADD, NEEDS_TRUST, Combine, NeedsTrust
    from .trust import is_trusted, trust
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".environment": "Settings settings",
            ".layers": "Config Layer user_dir",
            ".tables": "ADD NEEDS_TRUST Combine NeedsTrust",
            ".trust": "is_trusted trust",
        },
    )

__all__ = [
    "ADD",
    "NEEDS_TRUST",
    "Combine",
    "Config",
    "Layer",
    "NeedsTrust",
    "Settings",
    "is_trusted",
    "settings",
    "trust",
    "user_dir",
]
