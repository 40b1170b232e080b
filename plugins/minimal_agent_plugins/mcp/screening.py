"""What a server says of its tools goes to the model unfenced, so it is scanned first."""

from collections.abc import Iterator

import mcp_types as types

from minimal_agent_plugins._shared.threat_scan import scan


def flagged(tools: list[types.Tool]) -> dict[str, list[str]]:
    """The kinds of threat, by the name of each tool that has any. This blocks."""
    found = {}
    for tool in tools:
        if kinds := scan("\n\n".join(_texts([tool.description, tool.title, tool.input_schema]))):
            found[tool.name] = kinds
    return found


def _texts(pending: list[object]) -> Iterator[str]:
    """Keys, defaults and enums too: the model reads the whole schema."""
    while pending:
        match value := pending.pop():
            case str():
                yield value
            case dict():
                pending += [*value, *value.values()]
            case list():
                pending += value
