"""`/resume` or `/sessions`, `/clear` or `/new`, `/agents` and `/quit`."""

from typing import TYPE_CHECKING

from minimal_agent import ConfigError
from minimal_agent.cli import SlashCommand, SlashReply, markdown_code, markdown_text

if TYPE_CHECKING:
    from minimal_agent import LiveSession
    from minimal_agent.session import SessionMeta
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
    others = await _worth_resuming(host, [each for each in found if each[1].session_id != live.session_id])
    if wanted.isdecimal() and len(wanted) <= 2:
        if not 1 <= int(wanted) <= min(len(others), MAX_LISTED):
            raise ConfigError(f"There is no session {wanted} in the list. See: /resume")
        return SlashReply(switch_to=(await host.open(others[int(wanted) - 1][1].session_id)).session_id)
    if wanted:
        ids = [meta.session_id for _, meta in found]
        fitting = [wanted] if wanted in ids else [each for each in ids if wanted.lower() in each.lower()]
        if len(fitting) != 1:
            raise ConfigError(f"{len(fitting)} sessions have {wanted[:80]!r} in their id. See: /resume")
        return SlashReply(switch_to=(await host.open(fitting[0])).session_id)
    lines = [
        f"{number}. {markdown_text(meta.title or '(no title)', 50)} · "
        f"{meta.updated_at.astimezone():%b %d %H:%M} · {markdown_code(meta.session_id)}"
        + (f" · {markdown_text(agent)}" if len(host.agents) > 1 else "")
        for number, (agent, meta) in enumerate(others[:MAX_LISTED], 1)
    ]
    this_one = f"This one is {markdown_code(live.session_id)}."
    if not others:
        return f"There is no other session with a message. {this_one}"
    older = f"And {len(others) - MAX_LISTED:,} older. " if len(others) > MAX_LISTED else ""
    return "\n".join([*lines, "", f"{older}`/resume 1` opens the first, and a part of an id any. {this_one}"])


async def _worth_resuming(
    host: "OwnerHost", found: "list[tuple[str, SessionMeta]]"
) -> "list[tuple[str, SessionMeta]]":
    """Without the chats that were opened and left. One that was killed in its first turn has no title."""
    from minimal_agent.plugins import off_loop

    def has_message(agent: str, meta: "SessionMeta") -> bool:
        return bool(meta.title or host.agents[agent].session_manager.read_messages(meta.session_id))

    return await off_loop(lambda: [each for each in found if has_message(*each)])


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
    SlashCommand("resume", "List the sessions, or open one.", _sessions, "[N|ID]", for_owners=True),
    SlashCommand("sessions", "The same as /resume.", _sessions, "[N|ID]", for_owners=True),
    SlashCommand("clear", "The same as /new. This session is kept.", _new, for_owners=True),
    SlashCommand("new", "Start a new session.", _new, "[AGENT]", for_owners=True),
    SlashCommand(
        "agents", "List the agents, or start a session with one.", _agents, "[NAME]", for_owners=True
    ),
    SlashCommand("quit", "Leave. The session is kept.", _quit, for_owners=True),
]
