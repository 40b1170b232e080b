"""Building a named agent to work under the one that asks."""

from typing import Any

from minimal_agent import Agent
from minimal_agent.agent import AgentSpec
from minimal_agent.config import Config
from minimal_agent.plugins import BASE, PluginSet, Runtime
from minimal_agent.tools import ToolError
from minimal_agent_plugins.environment.api import Environment


class Members:
    """The kernel passes guards and gates down. This passes down what confines commands and searches."""

    def __init__(self, config: Config, plugins: PluginSet, asker: AgentSpec) -> None:
        self._config = config
        self._selection = plugins.selection
        self._asker = asker

    def build(self, name: str, above: Runtime) -> Agent:
        """Blocks."""
        config, flags = self._config, self._flags()
        settings = Config.load(config.workspace, agent=name, overrides=flags)
        has_model = any("llm" in layer.values for layer in settings.layers)
        without = self._selection.excluded - self._selection.protective - set(BASE)
        member = Agent.from_config(
            name,
            workspace_root=config.workspace,
            plugins=[f"-{each}" for each in sorted(without)] or None,
            config=flags,
            llm=None if has_model else self._asker.llm,
            context_cls=self._asker.context_cls,  # so that what it redacts reaches no member's record
        )
        if _confinement(member.runtime) != _confinement(above):
            raise ToolError(
                f"{name} has another environment than the agent that asks, which could give it more rights. "
                "The user can give both the same [environment] and [container]."
            )
        return member

    def _flags(self) -> dict[str, Any]:
        """The asker's, with the deny rules that only it has."""
        flags = dict(self._config.flags)
        denied = [
            rule
            for layer in self._config.layers
            if layer.narrows or layer.name == "flags"
            for key, rules in layer.values.get("permissions", {}).items()
            if key.lower() == "deny" and rules
            for rule in rules
        ]
        if denied:
            flags["permissions"] = {**flags.get("permissions", {}), "deny": denied}
        return flags


def _confinement(runtime: Runtime) -> list[object]:
    service = runtime.container.services.get(Environment)
    tables = [
        (name, layer.values[name], layer.trusted)
        for layer in runtime.config.layers
        for name in ("environment", "container")
        if name in layer.values
    ]
    return [service and service.made_from, *tables]
