"""A search's answer."""

from collections.abc import Sequence

from minimal_agent_plugins._shared.text import escaped

MAX_NOTES = 5


def report(lines: Sequence[str], notes: Sequence[str]) -> str:
    """What was found, then what was left out."""
    if len(notes) > MAX_NOTES:
        notes = [*notes[:MAX_NOTES], f"And {len(notes) - MAX_NOTES:,} more like these."]
    text = "\n".join([*lines, *(f"[{note}]" for note in notes)])
    return escaped(text)  # a file's name need not be UTF-8
