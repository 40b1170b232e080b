"""To be deleted: import these from `_engine.running`."""

from .host import running, started_by

__all__ = ["running", "started_by"]
