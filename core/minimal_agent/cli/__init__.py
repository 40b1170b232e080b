"""The `minimal-agent` command, and helpers for the plugins that add to it."""

from .group import PluginGroup
from .options import (
    agent_option,
    agent_options,
    configured_agent,
    configured_agents,
    configured_runtime,
    configured_selection,
    json_option,
    plugins_option,
    yes_option,
)
from .root import main
from .slash import (
    SlashCommand,
    SlashReply,
    SlashSource,
    markdown_block,
    markdown_code,
    markdown_text,
    run_slash,
    slash_commands,
)
from .terminal import confirm, echo, echo_json, echo_table, one_line, printable
from .warnings import Unrepeated, quiet

__all__ = [
    "PluginGroup",
    "SlashCommand",
    "SlashReply",
    "SlashSource",
    "Unrepeated",
    "agent_option",
    "agent_options",
    "configured_agent",
    "configured_agents",
    "configured_runtime",
    "configured_selection",
    "confirm",
    "echo",
    "echo_json",
    "echo_table",
    "json_option",
    "main",
    "markdown_block",
    "markdown_code",
    "markdown_text",
    "one_line",
    "plugins_option",
    "printable",
    "quiet",
    "run_slash",
    "slash_commands",
    "yes_option",
]
