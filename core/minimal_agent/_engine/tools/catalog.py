"""The tools that a session has now."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ..._plugins.discovery import is_base
from ..._plugins.injection import overriding
from ..._values.messages import ToolCall
from ..._values.provider import LLMTool
from ...errors import ConfigError, describe_error
from .base import AnyTool, BaseTool, ToolPresenter, ToolSource
from .control import transfer_tools
from .guards import ToolGuard

if TYPE_CHECKING:
    from ..spec import AgentSpec
    from .services import ToolServices

OWN = "the agent's tools"


class Catalog:
    """The tools that a session has now, and those of them that the model is offered."""

    def __init__(
        self,
        agent: "AgentSpec",
        registered: Sequence[tuple[str, Any]],
        guards: Sequence[Any],
        services: "ToolServices | None" = None,
    ) -> None:
        self._services = services
        self._agent = agent
        self._registered = registered
        self._guards = [guard for guard in guards if overriding([guard], ToolGuard, "hides")]
        self._sources = [item for _, item in registered if isinstance(item, ToolSource)]
        self._fetching = tuple(filter(fetches, self._sources))
        self._from_sources = self._ask_sources()
        self._bound_for = services and services.type_names
        self._checked: dict[str, AnyTool] | None = None
        self._collected = self.by_name = collect_tools(agent, registered, services)
        """Hidden tools too, so that a call to one is refused with the reason."""
        self.offered: Sequence[LLMTool] = ()
        """The same object for as long as the tools stay the same."""
        self._shown: list[AnyTool] = []
        self.visible: list[AnyTool] = []
        """What no guard hides, whether or not a presenter shows it."""
        self._presenter = next((each for each in self._sources if isinstance(each, ToolPresenter)), None)
        self.fetched: Sequence[str] = ()
        """The tools of sources that look outside the program, which a replay takes from the record."""

    @property
    def inheritable(self) -> dict[str, AnyTool]:
        """What a sub-agent may be given. The `base` plugins give it their tools themselves."""
        registered = [each for each in self._registered if not is_base(each[0])]
        theirs = collect_tools(self._agent, registered, self._services)
        return {name: tool for name, tool in theirs.items() if not hidden(self._guards, tool)}

    def withheld(self, tool: AnyTool) -> str | None:
        """Why a guard hides the tool, if one does."""
        return hidden(self._guards, tool)

    async def refresh(self) -> None:
        """Ask the sources and the guards again. The loop does so before every model call."""
        for source in self._fetching:
            await source.refresh()
        self._collect()
        if self._checked is not self._collected:
            self.require_services()
        self.by_name = self._collected
        self.fetched = [tool.name for source in self._fetching for tool in source.tools(self._agent)] or ()
        shown = self.visible = [tool for tool in self.by_name.values() if not hidden(self._guards, tool)]
        presented = self._presenter.present(self) if self._presenter else None
        if presented is not None:
            shown = list(presented)
            self.by_name = self.by_name | {tool.name: tool for tool in shown}
            # The pick rests on what was fetched, so a replay cannot make it again.
            self.fetched = self.fetched and [tool.name for tool in shown]
        if shown != self._shown:
            self._shown, self.offered = shown, tuple(map(schema_of, shown))
        elif presented is None:
            self.visible = self._shown  # one list to keep, not two

    def require_services(self) -> None:
        """Raise `ConfigError` if a tool needs a service that this run lacks."""
        self._collect()
        if self._services:
            self._services.require(self._collected.values())
        self._checked = self._collected

    def _collect(self) -> None:
        now, types = self._ask_sources(), self._services and self._services.type_names
        if now != self._from_sources or types != self._bound_for:
            self._collected = collect_tools(self._agent, self._registered, self._services)
            self._from_sources, self._bound_for = now, types

    def _ask_sources(self) -> list[tuple[AnyTool, ...]]:
        return [tuple(source.tools(self._agent)) for source in self._sources]

    def resolve(self, call: ToolCall) -> ToolCall:
        """The call to dispatch for one that the model made."""
        return self._presenter.redirect(call, self) if self._presenter else call


def collect_tools(
    agent: "AgentSpec", registered: Iterable[tuple[str, Any]], services: "ToolServices | None" = None
) -> dict[str, AnyTool]:
    """The agent's own tools, then the plugins', each as it is with these services."""
    owned = [(OWN, tool) for tool in (*agent.tools, *transfer_tools(agent))]
    profile = agent.llm.profile
    for plugin, item in registered:
        tools = item.tools(agent) if isinstance(item, ToolSource) else [item]
        wanted = (tool for tool in tools if not profile or profile.offers(tool.name))
        owned += [(f"the plugin {plugin!r}", tool) for tool in wanted]
    by_name: dict[str, AnyTool] = {}
    owners: dict[str, str] = {}
    reserved = services.reserved if services else ()
    for owner, tool in owned:
        if not isinstance(tool, BaseTool):
            raise ConfigError(f"{tool!r} in {owner} is not a tool. Pass a BaseTool instance, or use @tool.")
        if tool.name in by_name:
            raise ConfigError(
                f"Two tools are named {tool.name!r}: {_label(by_name[tool.name])} from {owners[tool.name]} "
                f"and {_label(tool)} from {owner}. Rename or leave out one."
            )
        by_name[tool.name], owners[tool.name] = (
            services.bind_with(tool, reserved) if services else tool,
            owner,
        )
    return by_name


def fetches(item: object) -> bool:
    """Whether it is a tool source that looks outside the program for its tools."""
    return isinstance(item, ToolSource) and type(item).refresh is not ToolSource.refresh


def hidden(guards: Iterable[Any], tool: AnyTool) -> str | None:
    """Why a tool is withheld. What is offered and what is enforced both come from here."""
    for guard in guards:
        try:
            if hasattr(guard, "hides") and (reason := guard.hides(tool)):
                return str(reason)
        except Exception as error:
            return f"the guard {type(guard).__name__} failed: {describe_error(error)}"
    return None


def schema_of(tool: AnyTool) -> LLMTool:
    # Kept on the tool, since building a schema costs more than a whole step.
    if "_llm_tool" not in vars(tool):
        vars(tool)["_llm_tool"] = tool.as_llm_tool()
    schema: LLMTool = vars(tool)["_llm_tool"]
    return schema


def _label(tool: AnyTool) -> str:
    made_from: Any = tool if hasattr(tool, "__qualname__") else type(tool)
    return f"{made_from.__module__}.{made_from.__qualname__}"
