"""What an agent would run with, found without a run."""

from .._engine.context.context import Context
from .._engine.context.setup import plugin_sources
from .._engine.context.sources import ContextSource, fields_of
from .._engine.spec import AgentSpec
from .._engine.tools.base import AnyTool
from .._engine.tools.catalog import Catalog, collect_tools
from .._engine.tools.services import ToolServices


def shared_tools(spec: AgentSpec) -> list[AnyTool]:
    runtime = spec.runtime
    services = ToolServices(runtime.container, dict(runtime.overrides or {}))
    return list(collect_tools(spec, runtime.shared_components("register_tools"), services).values())


def listed_sources(spec: AgentSpec) -> list[ContextSource]:
    defaults = plugin_sources(spec, spec.runtime.shared_components("register_context_sources"))
    return [
        *(spec.context_sources or ()),
        *(each for each in defaults if fields_of(each).include != "always"),
    ]


def build_components(spec: AgentSpec, context: Context) -> None:
    wiring = context.scope.wire(spec.for_context(context))
    wiring.build()
    wiring.offered("register_context_sources")


async def survey_tools(spec: AgentSpec) -> Catalog:
    wiring = Context().scope.wire(spec)
    try:
        if wiring.catalog.third_party_sources:
            await wiring.enter()
        await wiring.catalog.survey()
        return wiring.catalog
    finally:
        await wiring.aclose()
