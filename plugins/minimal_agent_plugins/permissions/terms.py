"""The permissions that a turn began under."""

from attrs import define

from minimal_agent.agent import TurnStep
from minimal_agent.config import Current, Loader
from minimal_agent.plugins import PluginSet, plugin_of, select
from minimal_agent.session import SessionView
from minimal_agent.tools import AnyTool, origin_of
from minimal_agent_plugins._shared.terms import TurnTerms

from .config import PermissionsConfig

PROFILES = Loader.of_table("permissions", PermissionsConfig)
_FIXED_AT_START = {"mode", "allow", "ask", "deny"}


@define(eq=False)
class TurnStart(TurnStep):
    """Records the permissions and the plugins that a turn begins with."""

    lifetime = "session"

    _config: PermissionsConfig
    _current: Current
    _plugins: PluginSet
    _session: SessionView
    _terms: TurnTerms

    async def before_run(self) -> None:
        fixed = self._config.model_dump(mode="json", exclude_defaults=True, include=_FIXED_AT_START)
        if "mode" in self._config.model_fields_set:  # even the default limits /mode, once it is named
            fixed["mode"] = self._config.mode
        profiles = self._current.get(PROFILES)
        reloaded = profiles.model_dump(mode="json", exclude_defaults=True, exclude=_FIXED_AT_START)
        self._terms.begin("permissions", fixed | reloaded)
        # With no front end, a program chooses its tools at each call.
        selected = self._plugins.selection.names
        names = sorted(set(select(None).names) - set(selected)) if self._session.live else []
        self._terms.begin("selection", {"left_out": names} if names else {})

    def left_out(self, tool: AnyTool) -> str | None:
        """A turn that began without a plugin does not get its tools later."""
        if not (self._session.live and (kept := self._terms.kept("selection"))):
            return None
        plugin = origin.plugin if (origin := origin_of(tool)) else plugin_of(tool)
        if plugin not in self._plugins.selection.names or plugin not in kept.get("left_out", ()):
            return None
        return f"The plugin of {tool.name} was left out. {self._terms.explain('--plugins standard')}"
