"""Showing a model only some of its tools."""

from abc import abstractmethod
from collections.abc import Sequence

from pydantic import ValidationError

from minimal_agent.llm import ToolCall
from minimal_agent.tools import AnyTool, Catalog, ToolPresenter

from .tools import InvokeAction, InvokeInput

__all__ = ["Advertiser", "real_call"]


def real_call(call: ToolCall) -> ToolCall:
    """The call that an `invoke_action` stands for. Any other is returned as it is."""
    if call.name != InvokeAction.name:
        return call
    try:
        real = InvokeInput.model_validate(call.arguments)
    except ValidationError:
        return call  # the dispatcher says what is wrong with it
    return ToolCall(id=call.id, name=real.name, arguments=real.arguments)


class Advertiser(ToolPresenter):
    """Shows the model some of the tools that it may call, and stand-ins that lead to the rest.

    It stays out of the way if a guard hides one of its stand-ins, or another tool has the name of one.
    """

    stand_ins: Sequence[AnyTool]

    @abstractmethod
    def pick(self, visible: Sequence[AnyTool]) -> Sequence[AnyTool] | None:
        """The tools to show before the stand-ins, or None to show all of them and no stand-in."""

    @abstractmethod
    def resolve(self, call: ToolCall) -> ToolCall:
        """The call that this one stands for, with the same id, or else this one."""

    def present(self, catalog: Catalog) -> Sequence[AnyTool] | None:
        """The picked tools, and then the stand-ins."""
        picked = self.pick(catalog.visible)
        if picked is None or not self._may_stand_in(catalog):
            return None
        return [*picked, *self.stand_ins]

    def redirect(self, call: ToolCall, catalog: Catalog) -> ToolCall:
        """A stand-in works even after the tools have become few again."""
        real = self.resolve(call)
        return real if real is not call and self._may_stand_in(catalog) else call

    def _may_stand_in(self, catalog: Catalog) -> bool:
        return all(
            catalog.by_name.get(tool.name, tool) is tool and not catalog.withheld(tool)
            for tool in self.stand_ins
        )
