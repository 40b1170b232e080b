"""The `minimal-agent` command, and helpers for the plugins that add to it."""

from .options import agent_options, configured_agent, flag_settings
from .root import main
from .terminal import echo, echo_json, echo_table, one_line, printable

__all__ = [
    "agent_options",
    "configured_agent",
    "echo",
    "echo_json",
    "echo_table",
    "flag_settings",
    "main",
    "one_line",
    "printable",
]
