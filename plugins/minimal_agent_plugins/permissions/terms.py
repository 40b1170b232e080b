"""The permissions that a turn began under."""

from minimal_agent.agent import TurnStep
from minimal_agent.config import Current, Loader
from minimal_agent.plugins import PluginSet, plugin_of, select
from minimal_agent.session import SessionView
from minimal_agent.tools import AnyTool
from minimal_agent_plugins._shared.terms import TurnTerms

from .config import PermissionsConfig

PROFILES = Loader.of_table("permissions", PermissionsConfig)
_FIXED_AT_START = {"mode", "allow", "ask", "deny"}


class LeftOutPlugins:
    """A turn that began without a plugin does not get its tools later."""

    lifetime = "session"

    def __init__(self, plugins: PluginSet, session: SessionView, terms: TurnTerms) -> None:
        self._selected = plugins.selection.names
        self._session = session
        self._terms = terms

    def record(self) -> None:
        # With no front end, a program chooses its tools at each call.
        names = sorted(set(select(None).names) - set(self._selected)) if self._session.live else []
        self._terms.begin("selection", {"left_out": names} if names else {})

    def hides(self, tool: AnyTool) -> str | None:
        if not (self._session.live and (kept := self._terms.kept("selection"))):
            return None
        plugin = plugin_of(tool)
        if plugin not in self._selected or plugin not in kept.get("left_out", ()):
            return None
        return f"The plugin of {tool.name} was left out. {self._terms.explain('--plugins standard')}"


class RecordPermissions(TurnStep):
    def __init__(
        self, config: PermissionsConfig, current: Current, terms: TurnTerms, plugins: LeftOutPlugins
    ) -> None:
        self._plugins = plugins
        self._config = config
        self._current = current
        self._terms = terms

    async def before_run(self) -> None:
        fixed = self._config.model_dump(mode="json", exclude_defaults=True, include=_FIXED_AT_START)
        profiles = self._current.get(PROFILES)
        reloaded = profiles.model_dump(mode="json", exclude_defaults=True, exclude=_FIXED_AT_START)
        self._terms.begin("permissions", fixed | reloaded)
        self._plugins.record()
