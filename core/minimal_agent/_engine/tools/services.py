"""Keeping an agent's services out of the model's hands."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any, get_args

from pydantic import BaseModel

from ..._plugins.container import Container
from ..._plugins.needs import Need, kinds_of
from ...errors import ConfigError
from .base import AnyTool


class ToolServices:
    """What one agent fills in for its tools."""

    def __init__(self, container: Container, given: Mapping[Any, object]) -> None:
        self._container = container
        self.given = given
        """The agent's `services`, over those of the agents that it works under."""

    def inherited(self, needs: Iterable[Need]) -> dict[str, Any]:
        """The arguments that only an agent above this one has a service for."""
        unmet = [need for need in needs if need.kind not in self._container.services]
        return {need.parameter: self.given[need.kind] for need in unmet if need.kind in self.given}

    def bind(self, tool: AnyTool) -> AnyTool:
        """The tool as this agent offers and runs it. The one passed in is not changed."""
        tool = tool.for_services(self.given, self._container.services)
        if self.given:
            schema: Any = tool.input_schema
            for kind in _types_within(schema):
                if any(kind == given for given in self.given):  # an annotation may not be hashable
                    raise ConfigError(
                        f"The model would fill in a {kind.__name__} within the arguments of {tool.name}, but "
                        "that type is in `services`. Take it as a keyword-only parameter of its own."
                    )
        return tool

    def require(self, tools: Iterable[AnyTool]) -> None:
        """Refuse a tool that needs a service that nothing provides, before a model is paid to call it."""
        for tool in tools:
            for need in tool.service_needs:
                if need.optional or need.kind in self.given or need.kind in self._container.services:
                    continue
                if not self._container.offer_for(need, tool):
                    name = getattr(need.kind, "__name__", need.kind)
                    raise ConfigError(
                        f"The tool {tool.name} needs a {name} for {need.parameter!r}, and nothing provides "
                        f"one. Pass services={{{name}: ...}} to the agent, or select a plugin that has it."
                    )


@lru_cache(maxsize=1024)
def _types_within(model: type[BaseModel]) -> list[Any]:
    """The types of a model's fields, and of theirs."""
    found: list[Any] = []
    waiting: list[Any] = [model]
    while waiting:
        for kind in kinds_of(waiting.pop()):
            if kind in found:
                continue
            found.append(kind)
            waiting += get_args(kind)
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                waiting += [each.annotation for each in kind.model_fields.values()]
            elif is_dataclass(kind):
                waiting += [each.type for each in fields(kind)]
    return found
