from minimal_agent._plugins.calling import stdout_is_reserved as stdout_is_reserved
from minimal_agent_plugins._shared.cli.group import PluginGroup as PluginGroup
from minimal_agent_plugins._shared.cli.options import (
    agent_option as agent_option,
    agent_options as agent_options,
    configured_agent as configured_agent,
    configured_agents as configured_agents,
    configured_runtime as configured_runtime,
    configured_selection as configured_selection,
    json_option as json_option,
    plugins_option as plugins_option,
    yes_option as yes_option,
)
from minimal_agent_plugins._shared.cli.root import main as main
from minimal_agent_plugins._shared.cli.slash import (
    SlashCommand as SlashCommand,
    SlashReply as SlashReply,
    SlashSource as SlashSource,
    markdown_block as markdown_block,
    markdown_code as markdown_code,
    markdown_text as markdown_text,
    run_slash as run_slash,
    slash_commands as slash_commands,
)
from minimal_agent_plugins._shared.cli.terminal import (
    confirm as confirm,
    echo as echo,
    echo_json as echo_json,
    echo_table as echo_table,
    one_line as one_line,
    printable as printable,
)
from minimal_agent_plugins._shared.cli.warnings import Unrepeated as Unrepeated, quiet as quiet
