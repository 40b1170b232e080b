"""What the model sees of a conversation."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .context import Context
    from .projections import Projection
    from .sources import ContextSource, Placement
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".context": "Context",
            ".projections": "Projection",
            ".sources": "ContextSource Placement",
        },
    )

__all__ = ["Context", "ContextSource", "Placement", "Projection"]
