"""The two ways to give an agent toolsets: a table in the settings, and a plugin made in code."""

import asyncio
import inspect
from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, Field

from minimal_agent import hookimpl
from minimal_agent.agent import AgentSpec, RunOutcome, TurnStep
from minimal_agent.config import Config
from minimal_agent.context_sources import Placement
from minimal_agent.plugins import ContextSources, Tools, TurnSteps
from minimal_agent.session import SessionView
from minimal_agent.tools import AnyTool, BridgeEntry, ImportedEntry, LeftOut, ToolSource

if TYPE_CHECKING:
    from .bridged import BridgedToolset


class ToolsetEntry(ImportedEntry):
    deps: str | None = Field(
        default=None,
        description="The tools' ctx.deps, as module:name. A class or a function is called each run",
    )


class ToolsetsConfig(BaseModel):
    needs_trust: ClassVar[bool] = True

    tools: dict[str, ToolsetEntry] = Field(
        default={}, description="Toolsets, each under a name of your choice"
    )


class Toolsets(ToolSource, TurnStep):
    """One session's toolsets. As in pydantic-ai, each is entered for a run and left at its end."""

    name = "pydantic-ai-tools"
    wait_seconds = None  # each toolset has its own limit
    placement = Placement.RUN
    stays = True

    def __init__(self, toolsets: Sequence["BridgedToolset"]) -> None:
        self._toolsets = toolsets
        self._untrusted: Sequence[LeftOut] = ()
        self._listed: list[AnyTool] = []
        self._tools: list[AnyTool] = []

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(self, *_: object) -> None:
        await self._leave()

    async def refresh(self) -> None:
        await asyncio.gather(*(each.refresh() for each in self._toolsets))
        listed = [tool for each in self._toolsets for tool in each.tools]
        if listed != self._listed:
            self._listed = listed
            # This leaves out a name that two toolsets have, with a warning. All have been scanned.
            named = [(tool.name, tool) for tool in listed]
            self._tools = BridgeEntry(allow_flagged=["*"]).build(self.name, named, lambda tool, *_: tool)

    def tools(self, agent: AgentSpec) -> Sequence[AnyTool]:
        return self._tools

    def left_out(self) -> Sequence[LeftOut]:
        return [*self._untrusted, *(lost for each in self._toolsets for lost in each.left_out)]

    async def gather(self, session: SessionView, *_: Any, **services: Any) -> str:
        return "\n\n".join([text for each in self._toolsets for text in await each.instructions()])

    async def after_handoff(self) -> None:
        await self._leave()

    async def after_run(self, outcome: RunOutcome) -> None:
        await self._leave()

    async def _leave(self) -> None:
        await asyncio.gather(*(each.leave() for each in self._toolsets))


class ConfiguredToolsets(Toolsets):
    def __init__(self, config: ToolsetsConfig, session: SessionView, settings: Config) -> None:
        from .bridged import BridgedToolset, load

        super().__init__(
            [
                BridgedToolset(
                    f"[pydantic-ai-tools.tools.{name}]",
                    entry,
                    session,
                    partial(load, entry),
                    partial(asyncio.to_thread, _import_deps, entry.deps),
                )
                for name, entry in config.tools.items()
            ]
        )
        self._untrusted = BridgeEntry.not_trusted(settings, "pydantic-ai-tools.tools")


def _import_deps(path: str | None) -> object:
    found = resolve_name(path) if path else None
    return found() if inspect.isclass(found) or inspect.isroutine(found) else found


class ToolsetsPlugin:
    def __init__(self, toolsets: type[Toolsets]) -> None:
        self.name = toolsets.name
        self._toolsets = toolsets

    @hookimpl
    def register_tools(self) -> Tools:
        return [self._toolsets]

    @hookimpl
    def register_context_sources(self) -> ContextSources:
        return [self._toolsets]

    @hookimpl
    def register_turn_steps(self) -> TurnSteps:
        return [self._toolsets]


def from_pydantic_ai(
    *toolsets: object,
    deps: object = None,
    deps_type: type | None = None,
    read_only: bool | Sequence[str] = False,
    include: Sequence[str] = ("*",),
    exclude: Sequence[str] = (),
    allow_flagged: Sequence[str] = (),
    prefix: str = "",
    required: bool = False,
    name: str = "toolsets",
) -> ToolsetsPlugin:
    """A plugin, for `Agent(plugins=[...])`, with these toolsets, `Tool`s or functions.

    Their `ctx.deps` is `deps`, or the run's service of `deps_type`. Two such plugins each need a `name`.
    """
    from .bridged import BridgedToolset, as_toolset

    if deps is not None and deps_type is not None:
        raise TypeError("Give deps or deps_type, not both.")
    toolset = as_toolset(toolsets)
    choices = {
        "read_only": read_only,
        "include": include,
        "exclude": exclude,
        "allow_flagged": allow_flagged,
        "prefix": prefix,
        "required": required,
    }
    entry = BridgeEntry.model_validate(choices)

    async def deps_of(session: SessionView) -> object:
        if deps_type is None:
            return deps
        found: object = await session.provide(deps_type)
        if found is None:
            raise LookupError(f"pass services={{{deps_type.__name__}: ...}} to the agent or to this run.")
        return found

    class GivenToolsets(Toolsets):
        def __init__(self, session: SessionView) -> None:
            super().__init__(
                [BridgedToolset(name, entry, session, lambda: toolset, lambda: deps_of(session))]
            )

    GivenToolsets.name = name
    return ToolsetsPlugin(GivenToolsets)
