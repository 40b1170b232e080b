"""The service to replace in a test."""

from datetime import UTC, datetime


class Clock:
    lifetime = "process"

    def now(self) -> datetime:
        """The time, with a zone."""
        return datetime.now(UTC)
