"""Writing tools, guarding them and running them."""

from .base import (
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
from .dispatcher import dispatch
from .function import tool
from .guards import Allow, Ask, Deny, GuardedCall, ToolGuard, Verdict

__all__ = [
    "Allow",
    "AnyTool",
    "Ask",
    "BaseTool",
    "Deny",
    "GuardedCall",
    "PermissionCallback",
    "ToolContext",
    "ToolError",
    "ToolGuard",
    "ToolSource",
    "ValidationErr",
    "ValidationOk",
    "ValidationResult",
    "Verdict",
    "dispatch",
    "tool",
]
