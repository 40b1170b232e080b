"""What a check of `minimal-agent doctor` reports."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "error"]
    subject: str
    text: str
    """Unless all is well: the cause, and what to do."""
