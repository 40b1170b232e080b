"""For plugins that store or pass on text from outside."""

from .fence import fence, is_fenced, unfenced
from .scan import refuse_threats, scan

__all__ = ["fence", "is_fenced", "refuse_threats", "scan", "unfenced"]
