"""A stored tool result has no status, but the dispatcher starts each failure with one of these."""

FAILURES = ("tool error:", "permission denied:", "validation failed:", "invalid arguments:")
