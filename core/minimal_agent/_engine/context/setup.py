"""Giving a context an agent's prompt and sources."""

from collections.abc import Iterable

from ...errors import SessionConfigMismatchError
from ..spec import AgentSpec
from .context import Context
from .sources import ContextSource, fields_of


def take_over(spec: AgentSpec, context: Context) -> None:
    """Called as a run starts. A context that another agent set up gets this one's prompt and sources."""
    if context._set_up_by is None or context._set_up_by is spec:
        return
    if not isinstance(context, spec.context_cls):
        # The class may keep something from the model, so the run cannot do without it.
        raise SessionConfigMismatchError(
            f"This agent needs a {spec.context_cls.__name__}, and the session has a "
            f"{type(context).__name__}. Open it with load_session(id, adopt=True)."
        )
    context._set_prompt(spec.behavior_prompt)
    give_sources(spec, context)


def give_sources(spec: AgentSpec, context: Context) -> None:
    """The agent's own sources, and those of its plugins that have other names."""
    context._set_up_by = spec
    own = spec.context_sources or ()
    offered = plugin_sources(spec, context.scope.wire(spec).offered("register_context_sources"))
    names = {source.name for source in own}
    context._set_sources([*own, *(source for source in offered if source.name not in names)])


def plugin_sources(spec: AgentSpec, registered: Iterable[tuple[str, ContextSource]]) -> list[ContextSource]:
    """Those of the plugins' sources that this agent takes."""
    if spec.llm.profile and spec.prompt is None:
        return []
    unlisted = spec.context_sources is None
    wanted = {"always": True, "unless_listed": unlisted, "default_prompt": unlisted and spec.prompt is None}
    return [source for _, source in registered if wanted[fields_of(source).include]]
