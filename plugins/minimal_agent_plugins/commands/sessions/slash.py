"""`/sessions`, `/new`, `/agents` and `/quit`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, SlashReply, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent import LiveSession
    from minimal_agent_plugins.server.live.api import OwnerHost

MAX_LISTED = 20


def _host(live: "LiveSession") -> "OwnerHost":
    from minimal_agent_plugins.server.live.api import host_of

    host = host_of(live)
    if host is None:
        raise ConfigError("This front end has only the one session.")
    return host


async def _sessions(live: "LiveSession", wanted: str) -> SlashReply | str:
    host = _host(live)
    await host.flush(live.session_id)
    found = await host.list_sessions()
    if wanted:
        ids = [meta.session_id for _, meta in found]
        fitting = [wanted] if wanted in ids else [each for each in ids if wanted.lower() in each.lower()]
        if len(fitting) != 1:
            raise ConfigError(f"{len(fitting)} sessions have {wanted[:80]!r} in their id. See: /sessions")
        return SlashReply(switch_to=(await host.open(fitting[0])).session_id)
    lines = [
        f"- {markdown_code(meta.session_id)} {markdown_text(meta.title or '(empty)', 50)}"
        + (f" · {markdown_text(agent)}" if len(host.agents) > 1 else "")
        + (" · **this one**" if meta.session_id == live.session_id else "")
        for agent, meta in found[:MAX_LISTED]
    ]
    if len(found) > MAX_LISTED:
        lines.append(f"- and {len(found) - MAX_LISTED:,} older")
    return "\n".join([*lines, "", "`/sessions ID` opens one. A part of the id is enough."])


async def _new(live: "LiveSession", agent: str) -> SlashReply:
    host = _host(live)
    name = next((each for each in host.agents if each.lower() == agent.lower()), agent)
    return SlashReply(switch_to=(await host.create(name or host.agent_name(live))).session_id)


async def _agents(live: "LiveSession", name: str) -> SlashReply | str:
    if name:
        return await _new(live, name)
    host = _host(live)
    own = host.agent_name(live)
    lines = [
        f"- {markdown_code(each)} {markdown_text(agent.llm.model)}{' · **this one**' if each == own else ''}"
        for each, agent in host.agents.items()
    ]
    return "\n".join([*lines, "", "`/agents NAME` starts a session with one."])


async def _quit(live: "LiveSession", rest: str) -> SlashReply:
    return SlashReply(quit=True)


COMMANDS = [
    SlashCommand("sessions", "List the sessions, or open one.", _sessions, "[ID]", for_owners=True),
    SlashCommand("new", "Start a new session.", _new, "[AGENT]", for_owners=True),
    SlashCommand(
        "agents", "List the agents, or start a session with one.", _agents, "[NAME]", for_owners=True
    ),
    SlashCommand("quit", "Leave. The session is kept.", _quit, for_owners=True),
]
