"""The question on the screen, and when typing starts to count as its answer."""

import time

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from rich.text import Text

from minimal_agent.cli import one_line
from minimal_agent.session import Question
from minimal_agent_plugins.frontends.run.api import BAR, question_rows, question_title

from .render import Painter, plain

QUIET_SECONDS = 0.5
_LASTING = {"session": "  such calls, for this session", "always": "  such calls, in this workspace"}


class QuestionPrompt:
    """Until the keyboard has rested with the question in view, keys still belong to the draft."""

    def __init__(self, question: Question, buffer: Buffer) -> None:
        self.question = question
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
        title, (columns, height) = question_title(self.question), painter.console.size
        lines = ["", *painter.lines(plain(title, "bold yellow"), "? ", "bold yellow")]
        rows = list(question_rows(self.question.text, columns))
        lines += [f"\x1b[33m{BAR}\x1b[0m{row}" for row in rows]
        for number, choice in enumerate(self.question.choices, 1):
            hint = _LASTING.get(choice, "") if self.question.kind == "permission" else ""
            lines += painter.lines(
                Text.assemble(one_line(choice, 1000), (hint, "dim")), f"  {number}. ", "yellow"
            )
        if len(lines) + 4 > height:
            lines += painter.lines(plain(f"That is {len(rows):,} lines. Scroll up to read all.", "yellow"))
        return lines
