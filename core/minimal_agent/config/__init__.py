"""Settings from the environment and from layered files."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .current import Current, Loader
    from .env_file import EnvFile
    from .environment import DEFAULT_MODEL, Settings, settings, variable, variables
    from .files import WORKSPACE_FILE, read_small, workspace_files
    from .kernel import KERNEL_KEYS, AgentSettings
    from .layers import SECRET_NAME, Config, Layer
    from .tables import ADD, AFRESH, NEEDS_TRUST, PER_LAYER, Narrow, RelativePath
    from .trusted import is_trusted, trust, user_dir
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".current": "Current Loader",
            ".env_file": "EnvFile",
            ".environment": "DEFAULT_MODEL Settings settings variable variables",
            ".files": "WORKSPACE_FILE read_small workspace_files",
            ".kernel": "AgentSettings KERNEL_KEYS",
            ".layers": "Config Layer SECRET_NAME",
            ".tables": "ADD AFRESH NEEDS_TRUST Narrow PER_LAYER RelativePath",
            ".trusted": "is_trusted trust user_dir",
        },
    )

__all__ = [
    "ADD",
    "AFRESH",
    "DEFAULT_MODEL",
    "KERNEL_KEYS",
    "NEEDS_TRUST",
    "PER_LAYER",
    "SECRET_NAME",
    "WORKSPACE_FILE",
    "AgentSettings",
    "Config",
    "Current",
    "EnvFile",
    "Layer",
    "Loader",
    "Narrow",
    "RelativePath",
    "Settings",
    "is_trusted",
    "read_small",
    "settings",
    "trust",
    "user_dir",
    "variable",
    "variables",
    "workspace_files",
]
