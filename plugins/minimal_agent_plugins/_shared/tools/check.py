"""A function that looks at a call before it runs: `validate`, or a condition for `needs_permission`."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from minimal_agent import ConfigError, Inject, ToolContext
from minimal_agent.plugins import Need, is_marked, kinds_of, resolved
from minimal_agent.tools import AnyTool

from .signature import annotation_of, open_parameters, visible_names


class Check:
    """It gets the tool's parameters by name, and services of its own by annotation."""

    def __init__(self, function: Callable[..., Any], label: str, parameters: Collection[str]) -> None:
        self._function = function
        self.taken: list[str] = []
        """The tool's parameters that it gets."""
        self._contexts: list[str] = []
        self.needs: list[Need] = []
        names = {"ToolContext": ToolContext, "Inject": Inject} | visible_names(function)
        for each in open_parameters(function):
            problem = f"{label} takes {each.name!r}"
            if each.kind is each.VAR_KEYWORD:
                self.taken = list(parameters)
            elif each.kind is each.POSITIONAL_ONLY:
                raise ConfigError(f"{problem}, which must be one that can be passed by name.")
            elif each.name in parameters:
                self.taken.append(each.name)
            elif each.kind is not each.VAR_POSITIONAL:
                try:
                    hint = annotation_of(each, names)
                except NameError as error:
                    raise ConfigError(f"{problem}, whose annotation does not resolve: {error}.") from None
                kind, has_default = kinds_of(hint)[0], each.default is not each.empty
                if kind is ToolContext:
                    self._contexts.append(each.name)
                elif is_marked(hint) or _is_own_class(kind):
                    self.needs.append(Need(each.name, kind, optional=has_default))
                elif not has_default:
                    raise ConfigError(
                        f"{problem}, which the tool does not. Name one of its parameters "
                        f"({', '.join(parameters) or 'it has none'}), or annotate a service with Inject[T]."
                    )

    async def run(self, values: Mapping[str, Any], ctx: ToolContext, tool: AnyTool) -> Any:
        """`values` has the tool's parameters."""
        arguments = {name: values[name] for name in self.taken if name in values}
        if self.needs:
            arguments |= await ctx.provide(self.needs, tool)
        return await resolved(self._function(**arguments, **dict.fromkeys(self._contexts, ctx)))


def _is_own_class(kind: object) -> bool:
    return isinstance(kind, type) and kind.__module__ not in ("builtins", "typing")
