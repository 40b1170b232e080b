"""Calls that a tool made, which no message holds. Any plugin's event can report one."""

from collections.abc import Mapping
from typing import Any

from minimal_agent.cli import one_line


def describe_inner_call(call: Mapping[str, Any]) -> str:
    """One line for an event's `inner_call`."""
    line = one_line(f"{call['tool']} {call['arguments']}", 140)
    return line if call["status"] == "ok" else f"{line}: {one_line(call['text'], 150)}"
