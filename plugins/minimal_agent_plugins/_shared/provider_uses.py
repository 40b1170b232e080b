"""Uses of a vendor's own tools, as lines for people."""

import json

from minimal_agent.cli import one_line
from minimal_agent.llm import ProviderToolUse


def describe_use(use: ProviderToolUse) -> str:
    given = use.query or (json.dumps(use.input, ensure_ascii=False) if use.input else "")
    failure = f" (failed: {one_line(use.error, 200)})" if use.error else ""
    return one_line(f"{use.name} {given}".rstrip(), 200) + failure
