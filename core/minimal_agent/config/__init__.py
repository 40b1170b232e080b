"""Settings from the environment and from layered files."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .current import Current, Loader
    from .environment import Settings, settings, variable, variables
    from .kernel import KERNEL_KEYS, AgentSettings
    from .layers import SECRET_NAME, WORKSPACE_FILE, Config, Layer, read_small
    from .tables import ADD, AFRESH, NEEDS_TRUST, PER_LAYER, Narrow
    from .trusted import is_trusted, trust, user_dir
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".current": "Current Loader",
            ".environment": "Settings settings variable variables",
            ".kernel": "AgentSettings KERNEL_KEYS",
            ".layers": "Config Layer SECRET_NAME WORKSPACE_FILE read_small",
            ".tables": "ADD AFRESH NEEDS_TRUST Narrow PER_LAYER",
            ".trusted": "is_trusted trust user_dir",
        },
    )

__all__ = [
    "ADD",
    "AFRESH",
    "KERNEL_KEYS",
    "NEEDS_TRUST",
    "PER_LAYER",
    "SECRET_NAME",
    "WORKSPACE_FILE",
    "AgentSettings",
    "Config",
    "Current",
    "Layer",
    "Loader",
    "Narrow",
    "Settings",
    "is_trusted",
    "read_small",
    "settings",
    "trust",
    "user_dir",
    "variable",
    "variables",
]
