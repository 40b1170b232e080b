"""The question on the screen, and when typing starts to count as its answer."""

import re
import textwrap
import time

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from rich.style import Style

from minimal_agent.cli import one_line
from minimal_agent.session import Question
from minimal_agent_plugins._shared.cli.questions import BAR, question_rows, question_title

from .render import EDITING_TOOLS, Painter, diff_style, markdown, plain

QUIET_SECONDS = 0.5
_LASTING = {"session": "such calls, for this session", "always": "such calls, in this workspace"}
_ONCE = {"yes": "allow it this once", "no": "refuse, or type what to do instead"}
_AGREEING = re.compile(r"(y|yes|yeah|yep|ok|okay|sure|go ahead)\b", re.IGNORECASE)


def refuses(question: Question, words: str) -> bool:
    """Whether words that are no choice refuse an approval. One word may be a slip, or they may agree."""
    is_approval = question.kind == "permission" and "no" in question.choices
    return is_approval and (" " in words or not words.isascii()) and not _AGREEING.match(words)


def _meaning(question: Question, choice: str) -> str:
    label = question.labels.get(choice, "")
    if question.kind != "permission":
        return label
    if choice in _LASTING:
        return f"allow {label or _LASTING[choice]}"
    return label or _ONCE.get(choice, "")


def _at_spaces(line: str, width: int) -> list[str]:
    """The line in pieces that keep every letter."""
    wrapper = textwrap.TextWrapper(
        max(width, 10),
        expand_tabs=False,
        replace_whitespace=False,
        drop_whitespace=False,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapper.wrap(line) or [line]


class QuestionPrompt:
    """Until the keyboard has rested with the question in view, keys still belong to the draft."""

    def __init__(self, question: Question, buffer: Buffer, is_plan: bool) -> None:
        self.question = question
        self.title = "The agent has a plan." if is_plan else question_title(question)
        self._is_plan = is_plan
        self._buffer = buffer
        self._quiet_since: float | None = None
        self._draft: Document | None = None

    @property
    def ready(self) -> bool:
        return self._draft is not None

    def drawn(self) -> None:
        self._quiet_since = self._quiet_since or time.monotonic()

    def key_pressed(self) -> None:
        self._quiet_since = self._quiet_since and time.monotonic()

    def tick(self) -> None:
        if not self.ready and self._quiet_since and time.monotonic() - self._quiet_since > QUIET_SECONDS:
            self._draft = self._buffer.document
            self._buffer.reset()

    def close(self) -> None:
        if self._draft is not None:
            self._buffer.reset(self._draft)

    def lines(self, painter: Painter) -> list[str]:
        lines = ["", *painter.lines(plain(self.title, "bold yellow"), "? ", "bold yellow")]
        rows = self._rows(painter)
        lines += [f"\x1b[33m{BAR}\x1b[0m{row}" for row in rows]
        for number, choice in enumerate(self.question.choices, 1):
            name, meaning = one_line(choice, 1000), _meaning(self.question, choice)
            # Never cut, since it says what a lasting choice covers.
            text = (
                plain(name.ljust(7), "bold") + plain(f"  {meaning}", "not bold") if meaning else plain(name)
            )
            lines += painter.lines(text, f"  {number}. ", "yellow")
        if len(lines) + 4 > painter.console.height:
            lines += painter.lines(plain(f"That is {len(rows):,} lines. Scroll up to read all.", "yellow"))
        return lines

    def _rows(self, painter: Painter) -> list[str]:
        """A plan is markdown. All else is shown letter for letter."""
        if self._is_plan:
            return [row[len(BAR) :] for row in painter.lines(markdown(self.question.text), " " * len(BAR))]
        rows: list[str] = []
        columns, in_diff = painter.console.width, False
        for line in self.question.text.split("\n"):
            in_diff = in_diff or (self.question.tool in EDITING_TOOLS and line.startswith("@@ "))
            style = diff_style(line) if in_diff and line.startswith(("+", "-", "@@")) else "none"
            for piece in [line] if in_diff and line[:1] in "+- " else _at_spaces(line, columns - len(BAR)):
                rows += map(Style.parse(style).render, question_rows(piece, columns))
        return rows
