"""The answer on stdout, and progress on stderr."""

import json
import sys

from minimal_agent import Message, Role
from minimal_agent.bus import CallCharged, CallFailed, CallResponded, Delta, Event, MessageAdded
from minimal_agent.cli import echo, one_line
from minimal_agent.llm import Usage, add_usage
from minimal_agent_plugins._shared.fencing import readable
from minimal_agent_plugins.compaction.api import Compacted


class Display:
    """A terminal gets text as it arrives. A pipe gets the last reply alone, since it cannot take text
    back.
    """

    def __init__(self, *, show_answer: bool) -> None:
        self.answer = ""
        self.usage: Usage | None = None
        self._show_answer = show_answer
        self._to_terminal = show_answer and sys.stdout.isatty()
        self._live = self._to_terminal or sys.stderr.isatty()
        self._line_open = False

    def show(self, event: Event) -> None:
        if isinstance(event, CallResponded | CallFailed | CallCharged) and event.usage:
            self.usage = add_usage(self.usage, event.usage)
        if isinstance(event, CallFailed) and event.retry_in is not None:
            self._progress(f"Trying again in {event.retry_in:.1f} s. {one_line(event.error, 200)}")
        elif isinstance(event, Delta) and event.chunk.void and self._line_open:
            self._progress("(That reply broke off, and does not count.)")
        elif isinstance(event, Delta) and event.chunk.text and self._live and not event.scope_id:
            echo(event.chunk.text, nl=False, err=not self._to_terminal, dim=not self._to_terminal)
            self._line_open = True
        elif isinstance(event, Compacted) and not event.scope_id:
            self._progress(str(event))
        elif isinstance(markdown := getattr(event, "markdown", None), str):
            self._end_line()
            echo(f"{one_line(getattr(event, 'title', ''))}\n{markdown}", err=True)
        elif isinstance(event, MessageAdded):
            self._message(event.message, "    " if event.scope_id else "")

    def answered(self, text: str) -> None:
        """For an answer that came with no event, since it was stored before a crash."""
        if text and not self.answer:
            self.answer = text
            if self._to_terminal:
                echo(text)

    def finish(self) -> None:
        self._end_line()
        if self._show_answer and not self._to_terminal and self.answer:
            echo(self.answer)

    def _message(self, message: Message, indent: str) -> None:
        if message.role is Role.TOOL:
            result = readable(message.text)
            lines = result.count("\n") + 1
            more = f" ({lines} lines)" if lines > 1 else ""
            failed = result.startswith(("permission denied:", "tool error:"))
            self._progress(f"{indent}  {one_line(result, 400 if failed else 100)}{more}")
        elif message.role is Role.ASSISTANT:
            self._end_line()
            if not indent:
                self.answer = "" if message.tool_calls else message.text
                if message.tool_calls and message.text and not self._live:
                    self._progress(message.text)
            for call in message.tool_calls or ():
                self._progress(
                    f"{indent}> {one_line(f'{call.name} {json.dumps(call.arguments, ensure_ascii=False)}')}"
                )

    def _progress(self, text: str) -> None:
        self._end_line()
        echo(text, err=True, dim=True)

    def _end_line(self) -> None:
        if self._line_open:
            echo(err=not self._to_terminal)
            self._line_open = False
