"""`/mcp`, and each server's prompts as `/server:prompt`."""

import re
import shlex
from functools import partial
from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, SlashSource, markdown_text

if TYPE_CHECKING:
    from mcp_types import Prompt

    from minimal_agent.live import LiveSession

    from .tools import Prompts


async def _show(live: "LiveSession", rest: str) -> str:
    from .servers import Servers

    servers = await live.session.provide(Servers)
    states = await servers.states() if servers else {}
    lines = [f"- {markdown_text(f'{name}: {state}', 1000)}" for name, state in states.items()]
    return "\n".join(lines) or "There is no MCP server. Add one with `minimal-agent mcp add`."


def _arguments(prompt: "Prompt", rest: str) -> dict[str, str]:
    from .tools import usage

    names = [each.name for each in prompt.arguments or ()]
    try:
        words = [rest] if len(names) == 1 and rest else shlex.split(rest)
    except ValueError as error:
        raise ConfigError(f"The arguments cannot be read: {error}.") from None
    pairs = [word.partition("=") for word in words]
    given = {name: value for name, sign, value in pairs if sign and name in names}
    plain = [word for word, (name, sign, _) in zip(words, pairs, strict=True) if not (sign and name in names)]
    free = [name for name in names if name not in given]
    given |= zip(free, plain, strict=False)
    if len(plain) > len(free) or any(a.required and a.name not in given for a in prompt.arguments or ()):
        raise ConfigError(f"This prompt takes: {usage(prompt) or 'no arguments'}")
    return given


async def _use(tool: "Prompts", prompt: "Prompt", live: "LiveSession", rest: str) -> str:
    from minimal_agent.llm import TextPart
    from minimal_agent.plugins import off_loop
    from minimal_agent.tools import ToolError
    from minimal_agent_plugins._shared.threat_scan import refuse_threats

    try:
        content = await tool.get(prompt.name, _arguments(prompt, rest))
        # It is sent as the person's own words, so it is not fenced.
        await off_loop(refuse_threats, content.text, "The prompt")
    except ToolError as error:
        raise ConfigError(str(error)) from None
    await live.post([TextPart(text=content.text), *content.parts] if content.parts else content.text)
    return ""


async def _prompts(live: "LiveSession") -> list[SlashCommand]:
    from minimal_agent.tools import Catalog

    from .servers import Servers

    servers, catalog = await live.session.provide(Servers), await live.session.provide(Catalog)
    if not (servers and catalog and await servers.states()):
        return []
    from .tools import Prompts, usage

    return [
        SlashCommand(
            re.sub(r"\s+", "-", f"{name}:{prompt.name}".lower()),
            prompt.description or prompt.name,
            partial(_use, tool, prompt),
            usage(prompt),
            for_owners=True,
        )
        for name, connection in servers.connections.items()
        for tool in connection.tools
        if isinstance(tool, Prompts) and not catalog.withheld(tool)
        for prompt in tool.prompts
    ]


COMMANDS = [SlashCommand("mcp", "Show the MCP servers.", _show), SlashSource(_prompts)]
