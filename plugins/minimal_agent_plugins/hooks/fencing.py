"""Rendering a push in which some values are a stranger's text."""

import secrets
from collections.abc import Collection
from typing import Any

from minimal_agent_plugins.templates.api import render
from minimal_agent_plugins.threats.api import fence


async def render_fenced(template: str, values: dict[str, Any], outside: Collection[str]) -> str:
    """The rule's words stay instructions. Each `{{ }}` is fenced, unless it gives one of our own values."""
    from jinja2 import Environment, nodes

    jinja, source = Environment(), f"the event {values['event']}"
    tree = jinja.parse(template)
    # These pass output through the template again, where it could lose its marks.
    reworks = any(tree.find_all((nodes.AssignBlock, nodes.CallBlock, nodes.FilterBlock, nodes.Macro)))
    if reworks or any(loop.recursive for loop in tree.find_all(nodes.For)):
        text = await render(template, values)
        return text.strip() and fence(text, source)
    mark, marked = secrets.token_hex(16), ""
    for _, kind, token in jinja.lex(template):
        marked += mark * (kind == "variable_begin") + token + mark * (kind == "variable_end")
    ours = {"", *(str(value) for name, value in values.items() if name not in outside)}
    parts = (await render(marked, values)).split(mark)
    parts[1::2] = [part if part in ours else fence(part, source) for part in parts[1::2]]
    return "".join(parts)
