"""Writing tools, guarding them and running them."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .base import (
        Access,
        Advertiser,
        AnyTool,
        BaseTool,
        PermissionCallback,
        ToolContext,
        ToolError,
        ToolSource,
        ValidationErr,
        ValidationOk,
        ValidationResult,
    )
    from .catalog import Catalog
    from .dispatcher import dispatch
    from .function import FunctionTool, tool
    from .guards import Allow, Ask, Deny, GuardedCall, ToolGuard, Verdict
    from .input import ToolInput
    from .permission import refusal
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".base": "Access Advertiser AnyTool BaseTool PermissionCallback ToolContext ToolError "
            "ToolSource ValidationErr ValidationOk ValidationResult",
            ".catalog": "Catalog",
            ".dispatcher": "dispatch",
            ".function": "FunctionTool tool",
            ".guards": "Allow Ask Deny GuardedCall ToolGuard Verdict",
            ".input": "ToolInput",
            ".permission": "refusal",
        },
    )

__all__ = [
    "Access",
    "Advertiser",
    "Allow",
    "AnyTool",
    "Ask",
    "BaseTool",
    "Catalog",
    "Deny",
    "FunctionTool",
    "GuardedCall",
    "PermissionCallback",
    "ToolContext",
    "ToolError",
    "ToolGuard",
    "ToolInput",
    "ToolSource",
    "ValidationErr",
    "ValidationOk",
    "ValidationResult",
    "Verdict",
    "dispatch",
    "refusal",
    "tool",
]
