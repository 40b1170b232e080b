"""The `minimal-agent` command, and helpers for the plugins that add to it."""

from .options import (
    agent_option,
    agent_options,
    configured_agent,
    configured_agents,
    configured_runtime,
    configured_selection,
    plugins_option,
)
from .root import main
from .slash import (
    SlashCommand,
    SlashReply,
    SlashSource,
    markdown_code,
    markdown_text,
    run_slash,
    slash_commands,
)
from .terminal import confirm, echo, echo_json, echo_table, one_line, printable, quiet

__all__ = [
    "SlashCommand",
    "SlashReply",
    "SlashSource",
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
    "main",
    "markdown_code",
    "markdown_text",
    "one_line",
    "plugins_option",
    "printable",
    "quiet",
    "run_slash",
    "slash_commands",
]
