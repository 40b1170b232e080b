"""For plugins that store or pass on text from outside."""

from .fence import fence, is_fenced, readable, unfenced
from .scan import refuse_threats, scan

__all__ = ["fence", "is_fenced", "readable", "refuse_threats", "scan", "unfenced"]
