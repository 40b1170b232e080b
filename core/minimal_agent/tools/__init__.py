"""Writing tools, guarding them and running them."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .function import FunctionTool
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".function": "FunctionTool",
        },
    )

__all__ = ["FunctionTool"]
