"""For other commands: running a task as `run` does, and showing a question safely on a terminal."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from minimal_agent import ConfigError
from minimal_agent.cli import configured_agent, one_line

from .latest import chosen_session, continue_option
from .report import ReportingCommand

if TYPE_CHECKING:
    from minimal_agent import Agent
    from minimal_agent.session import Question

__all__ = [
    "BAR",
    "ReportingCommand",
    "chosen_session",
    "continue_option",
    "hand_over",
    "question_rows",
    "question_title",
    "run_message",
]

BAR = "  | "
_TITLES = {
    "permission": "Allow {tool}?",
    "limit": "A limit was reached.",
    "consent": "The agent needs your consent.",
}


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


def question_title(question: "Question") -> str:
    """One line that says what kind of question it is, and who asks."""
    title = _TITLES.get(question.kind, "The agent asks:").format(tool=question.tool)
    return one_line(f"{title}{f' (sub-agent {question.agent_id})' if question.agent_id else ''}")


def question_rows(text: str, columns: int) -> Iterator[str]:
    """The rows to print after `BAR`, with invisible characters escaped, and short enough never to wrap."""
    for line in text.split("\n"):
        row, room = "", columns - len(BAR)
        for letter in line.expandtabs(4):
            shown = letter if letter.isprintable() else letter.encode("unicode_escape").decode()
            width = len(shown) if shown.isascii() else 2  # terminals disagree, so assume the most
            if width > room:
                yield row
                row, room = "", columns - len(BAR)
            row, room = row + shown, room - width
        yield row


def _agent_names() -> list[str]:
    from minimal_agent.config import Config
    from minimal_agent.plugins import configured_folders, packaged_agents

    config = Config.load()
    return ["default", *config.agent_names, *packaged_agents(configured_folders(config))]
