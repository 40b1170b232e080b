"""For other commands: running a task as `run` does, and showing a question safely on a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from minimal_agent import Agent
from minimal_agent.cli import one_line
from minimal_agent.session import Question

__all__ = ["BAR", "question_rows", "question_title", "run_message"]

BAR = "  | "
_TITLES = {
    "permission": "Allow {tool}?",
    "limit": "A limit was reached.",
    "consent": "The agent needs your consent.",
}


async def run_message(agent: Agent, text: str, about: Mapping[str, Any], *, as_json: bool) -> int:
    """Post a message to a new session, and see it through. Returns the exit status."""
    from .job import run_task

    return await run_task(agent, text, (), None, as_json, about)


def question_title(question: Question) -> str:
    title = _TITLES.get(question.kind, "The agent asks:").format(tool=question.tool)
    return one_line(f"{title}{f' (sub-agent {question.agent_id})' if question.agent_id else ''}")


def question_rows(text: str, columns: int) -> Iterator[str]:
    """With what is invisible spelt out, and cut so that the terminal never wraps a row past the bar."""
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
