"""The container's graph as a Mermaid flowchart."""

import re

from minimal_agent.plugins import Component, Runtime

from .survey import label


def mermaid(runtime: Runtime) -> str:
    """An arrow goes from a component to what it needs. A dotted one is injected for each call."""
    container = runtime.container
    roles: dict[Component, list[str]] = {}
    for hook, components in container.hooks.items():
        for component in components:
            roles.setdefault(component, []).append(
                hook.removeprefix("register_").removesuffix("s").replace("_", " ")
            )
    needed = {
        each for user in container.components for each in (*user.needs.values(), *user.call_needs.values())
    }
    for kind, component in container.services.items():
        if component.plugin != "kernel" or component in needed:
            roles.setdefault(component, []).append("service" if kind is component.kind else kind.__name__)
    ids = {component: f"n{number}" for number, component in enumerate(roles)}
    lines = ["flowchart LR"]
    for number, plugin in enumerate(dict.fromkeys(component.plugin for component in ids)):
        lines.append(f'  subgraph p{number}["{_text(plugin)}"]')
        for component in (each for each in ids if each.plugin == plugin):
            name = (
                component.kind.__name__
                if component in container.services.values()
                else label(component.made_from)
            )
            about = ", ".join([*roles[component], "session" if component.per_session else "process"])
            lines.append(f'    {ids[component]}["{_text(name)}<br>{_text(about)}"]')
        lines.append("  end")
    for component, node in ids.items():
        lines += [f"  {node} --> {ids[each]}" for each in component.needs.values()]
        lines += [f"  {node} -.-> {ids[each]}" for each in dict.fromkeys(component.call_needs.values())]
    return "\n".join(lines)


def _text(text: str) -> str:
    return re.sub(r"[^\w ,.-]", lambda match: f"#{ord(match[0])};", text)
