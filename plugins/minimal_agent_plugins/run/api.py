"""Showing a question on a terminal, so that its text cannot pose as anything else."""

from collections.abc import Iterator

from minimal_agent.cli import one_line
from minimal_agent.session import Question

__all__ = ["BAR", "question_rows", "question_title"]

BAR = "  | "
_TITLES = {
    "permission": "Allow {tool}?",
    "limit": "A limit was reached.",
    "consent": "The agent needs your consent.",
}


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
