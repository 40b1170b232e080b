"""For other commands: running a task as `run` does."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError
from minimal_agent.cli import configured_agent

from .latest import chosen_session, continue_option
from .report import ReportingCommand

if TYPE_CHECKING:
    from minimal_agent import Agent

__all__ = ["ReportingCommand", "chosen_session", "continue_option", "hand_over", "run_message"]


async def run_message(agent: "Agent", text: str, about: Mapping[str, Any], *, as_json: bool) -> int:
    """Post a message to a new session, and see it through. Returns the exit status."""
    from .job import Job

    return await Job(agent, text, as_json, about=about).run()


def hand_over(session_id: str, flags: dict[str, Any]) -> None:
    """Give a session to the agent that `--agent` names, on the record, if it is another's."""
    from minimal_agent import SessionManager

    manager = SessionManager.from_config()
    meta, wanted = manager.read_meta(session_id), flags.get("agent")
    if not meta.agent:
        return
    if wanted and wanted.lower() != meta.agent.lower():
        agent = configured_agent(**flags | {"agent": wanted.lower()})
        session = manager.open_session(session_id)
        session.adopt(agent=agent.name, model=agent.llm.model, backend=str(agent.llm.backend))
    elif not wanted and meta.agent.lower() not in _agent_names():
        # Not by itself, since the default agent may be allowed more than that one was.
        raise ConfigError(
            f"Session {session_id} is the agent {meta.agent!r}'s, which is no longer configured. "
            "Name the one that goes on with it, as in: --agent default"
        )


def _agent_names() -> list[str]:
    from minimal_agent.config import Config
    from minimal_agent.plugins import configured_folders, packaged_agents

    config = Config.load()
    return ["default", *config.agent_names, *packaged_agents(configured_folders(config))]
