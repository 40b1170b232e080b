"""The flags that commands share, and the agent that they choose."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, TypeVar

import click

from minimal_agent.config import Config
from minimal_agent.errors import ConfigError, PluginError
from minimal_agent.plugins import Selection, select_configured

from ..log import log
from ..model_names import llm_table
from .stores import note_store

if TYPE_CHECKING:
    from minimal_agent import Agent
    from minimal_agent.plugins import Runtime

F = TypeVar("F", bound=Callable[..., Any])

# Each flag is the strongest layer of one setting.
_SETTINGS = {
    "model": ("llm", "model"),
    "backend": ("llm", "backend"),
    "max_cost": ("budget", "run_usd"),
    "mode": ("permissions", "mode"),
    "allow": ("permissions", "allow"),
}
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Don't ask.")
agent_option = click.option("--agent", metavar="NAME", help="An agent of [agents.NAME].")
plugins_option = click.option("--plugins", metavar="A,B,-C", help="Plugins and sets to use, or to leave out.")
backend_option = click.option(
    "--backend", metavar="NAME", help="openai, anthropic, openrouter, localhost, local..."
)
mode_option = click.option(
    "--mode",
    type=click.Choice(["ask", "auto", "plan", "read-only"], case_sensitive=False),
    help="How much the agent may do without asking.",
)
allow_option = click.option(
    "--allow", metavar="TOOL", multiple=True, help="Never ask for this tool. May be repeated."
)
_OPTIONS = (
    agent_option,
    click.option("--model", metavar="NAME", help="A model, BACKEND:MODEL, or a class of [llm.models]."),
    backend_option,
    plugins_option,
    mode_option,
    allow_option,
    click.option(
        "--max-cost", type=click.FloatRange(min=0), metavar="USD", help="The most that a run may cost."
    ),
    click.option(
        "--max-turns", type=click.IntRange(min=1), metavar="N", help="Model calls in a run. [default: 100]"
    ),
)


def agent_options(command: F) -> F:
    """Add the flags. Pass their values on to `configured_agent`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def flag_settings(flags: dict[str, Any]) -> dict[str, Any]:
    """The settings that these flags stand for."""
    settings: dict[str, Any] = {"max_turns": flags["max_turns"]} if flags.get("max_turns") else {}
    for flag, (table, key) in _SETTINGS.items():
        value = flags.get(flag)
        if isinstance(value, tuple):
            value = [name.strip() for names in value for name in names.split(",") if name.strip()] or None
        if value is not None:
            settings.setdefault(table, {})[key] = value
    if flags.get("model") and not flags.get("backend"):
        settings["llm"] = llm_table(flags["model"])
    return settings


def _plugins(flags: dict[str, Any]) -> list[str] | None:
    return None if flags.get("plugins") is None else flags["plugins"].split(",")


def configured_selection(**flags: Any) -> tuple[Config, Selection]:
    """The settings under these flags, and the plugins that they select."""
    if flags.get("agent"):
        from minimal_agent.plugins import load_config

        config = load_config(agent=flags["agent"], overrides=flag_settings(flags), plugins=_plugins(flags))
    else:
        config = Config.load(overrides=flag_settings(flags))
    return config, select_configured(config, _plugins(flags))


def configured_runtime(**flags: Any) -> "Runtime":
    """The selected plugins and their services, for a command that needs no model."""
    from minimal_agent.plugins import Runtime

    config, selection = configured_selection(**flags)
    return Runtime.shared(selection, config)


def configured_agents(**flags: Any) -> "dict[str, Agent]":
    """The one that `--agent` names, or else the default agent and all of `[agents]` and of the plugins."""
    from minimal_agent.plugins import packaged_agents, resource_folders

    names = [flags["agent"].lower()] if flags.get("agent") else ["default", *Config.load().agent_names]
    agents = {name: configured_agent(**flags | {"agent": name}) for name in dict.fromkeys(names)}
    folders = [] if flags.get("agent") else resource_folders(agents["default"].runtime.plugins)
    for name, (plugin, _) in packaged_agents(folders).items():
        try:
            agents[name] = agents.get(name) or configured_agent(**flags | {"agent": name})
        except (ConfigError, PluginError) as error:
            log.warning("The agent %r of the plugin %r is skipped. %s", name, plugin, error)
    return agents


def configured_agent(*, session_id: str | None = None, **flags: Any) -> "Agent":
    """With a session and no `--agent`, it is the agent that made the session."""
    from minimal_agent import Agent, SessionManager

    name = flags.get("agent") or (
        SessionManager.from_config().read_meta(session_id).agent if session_id else None
    )
    settings = flag_settings(flags)
    agent = Agent.from_config(name, plugins=_plugins(flags), config=settings)
    _check_flags(agent, settings)
    note_store(agent.runtime, agent.session_manager.base_dir)
    return agent


def _check_flags(agent: "Agent", settings: dict[str, Any]) -> None:
    """Report a flag that would do nothing."""
    for flag, (table, key) in _SETTINGS.items():
        if key in settings.get(table, ()) and table not in ("llm", *agent.runtime.plugins.names):
            raise ConfigError(
                f"--{flag.replace('_', '-')} needs the plugin {table!r}, which is not selected."
            )
    for tool in settings.get("permissions", {}).get("allow", ()):
        # Only a near miss is reported, since some tools appear once a session runs.
        names = [each.name for each in agent.tools]
        if tool not in names and (close := get_close_matches(tool, names, 1, 0.85)):
            log.warning("--allow %s names no tool so far. Did you mean %r?", tool, close[0])
