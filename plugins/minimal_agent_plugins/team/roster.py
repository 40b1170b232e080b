"""Whom this agent may reach."""

from minimal_agent import ConfigError, SessionView
from minimal_agent.config import Config, Layer
from minimal_agent.errors import suggestion
from minimal_agent.plugins import PluginSet, packaged_agents, resource_folders
from minimal_agent.tools import ToolError

from .api import Delegate
from .archive import is_archived
from .config import TeamConfig


class Roster:
    lifetime = "process"

    def __init__(self, team: TeamConfig, config: Config, plugins: PluginSet) -> None:
        self.own = (config.agent or "default").lower()
        local = dict.fromkeys(["default", *config.agent_names])
        self.remote: dict[str, Delegate] = {
            each.name.lower(): each for find in plugins.collect("register_delegates") for each in find(config)
        }
        if clashes := local.keys() & self.remote.keys():
            raise ConfigError(f"A remote agent is named {min(clashes)!r}, like one of [agents]. Rename one.")
        packaged = packaged_agents(resource_folders(plugins))
        known = [*local, *self.remote, *packaged]
        files = [*(file for _, file in reversed(packaged.values())), *config.layers]
        if unknown := {team.leader, *(team.members or ())} - set(known):
            name = min(unknown)
            raise ConfigError(f"[team] names {name!r}, which is not an agent. {suggestion(name, known)}")
        tables = [layer for layer in config.layers if "team" in layer.values]
        self.trusted = all(layer.trusted for layer in tables)
        self.reachable = {
            name: self.remote[name].description if name in self.remote else _description(files, name)
            for name in (known if tables else self.remote)
            if team.allows(self.own, name)
        }
        """Each one's description, by name."""

    def check(self, name: str, session: SessionView) -> str:
        name = name.strip().lower()
        if name not in self.reachable:
            raise ToolError(f"{self.own} cannot reach {name!r}. It can reach: {', '.join(self.reachable)}.")
        if is_archived(session.records_dir, name):
            raise ToolError(f"The agent {name!r} is archived.")
        return name


def _description(files: list[Layer], name: str) -> str:
    tables = [
        table.get("description")
        for layer in files
        for key, table in layer.values.get("agents", {}).items()
        if key.lower() == name
    ]
    return str(next(filter(None, reversed(tables)), ""))
