"""What happened in a run, as one line for a person."""

import json
import re
from collections.abc import Mapping
from typing import Any

from minimal_agent.bus import CallFailed
from minimal_agent.cli import one_line
from minimal_agent.llm import ProviderToolUse

RELAYED = re.compile(r"\[(\w+) message, not from the user\]\n")
"""How input that the person did not type begins, with its origin."""


def output_lines(output: str) -> list[str]:
    """A command's lines, of which a progress bar leaves only its last state."""
    return [line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip().split("\n")] if output else []


def describe_inner_call(call: Mapping[str, Any]) -> str:
    """A call that a tool made, which no message holds. Any plugin's event can have one as `inner_call`."""
    line = one_line(f"{call['tool']} {call['arguments']}", 140)
    return line if call["status"] == "ok" else f"{line}: {one_line(call['text'], 150)}"


def describe_use(use: ProviderToolUse) -> str:
    """A use of a vendor's own tool."""
    given = use.query or (json.dumps(use.input, ensure_ascii=False) if use.input else "")
    failure = f" (failed: {one_line(use.error, 200)})" if use.error else ""
    return one_line(f"{use.name} {given}".rstrip(), 200) + failure


def describe_retry(event: CallFailed) -> str:
    """What follows a failed attempt, and why it failed."""
    plan = f"Trying {event.fallback} instead" if event.fallback else f"Trying again in {event.retry_in:.1f} s"
    return f"{one_line(plan, 200)}. {one_line(event.error, 200)}"
