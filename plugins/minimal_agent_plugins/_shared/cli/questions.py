"""Putting a session's questions to the person at the terminal."""

import asyncio
import os
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from minimal_agent.session import Answerer, Question

from .terminal import echo, one_line

BAR = "  | "
_TITLES = {
    "permission": "Allow {tool}?",
    "limit": "A limit was reached.",
    "consent": "The agent needs your consent.",
}


def question_title(question: Question) -> str:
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


def terminal_answerer(stack: ExitStack) -> Answerer | None:
    """None if nobody could see a prompt and answer it."""
    if not sys.stderr.isatty():
        return None
    if sys.stdin is not None and sys.stdin.isatty():
        return _Terminal(sys.stdin.fileno()).answer
    try:
        terminal = os.open("/dev/tty", os.O_RDONLY)  # standard input was the task
    except OSError:
        return None
    stack.callback(os.close, terminal)
    return _Terminal(terminal).answer


class _Terminal:
    def __init__(self, file: int) -> None:
        self._file = file
        self._one_at_a_time = asyncio.Lock()

    async def answer(self, question: Question) -> str | None:
        async with self._one_at_a_time:
            # What was typed before the question showed is no answer to it.
            termios.tcflush(self._file, termios.TCIFLUSH)
            title = question_title(question)
            columns, height = os.get_terminal_size(self._file)
            rows = list(question_rows(question.text, columns or 80))
            echo(title, err=True, fg="yellow")
            # The bar shows which lines are the model's, so that they cannot pose as the prompt.
            echo("\n".join(f"{BAR}{row}" for row in rows), err=True)
            if len(rows) + 2 > (height or 24):
                echo(f"{title} That is {len(rows):,} lines. Scroll up to read all.", err=True, fg="yellow")
            for choice, label in question.labels.items():
                echo(f"  {choice}: {label}", err=True, fg="yellow")
            prompt = f"[{' / '.join(question.choices)}] " if question.choices else "> "
            while True:
                echo(prompt, err=True, nl=False, fg="yellow")
                line = (await self._read_line()).strip()
                if not line:
                    return None
                if (answer := question.match(line)) is not None:
                    return answer

    async def _read_line(self) -> str:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._file, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(self._file)
        with suppress(OSError):
            line = os.read(self._file, 65536).decode(errors="replace")
            if line or os.isatty(self._file):
                return line
        # The terminal has hung up, which is no answer. The question waits for the next run.
        signal.raise_signal(signal.SIGTERM)
        never: asyncio.Future[str] = loop.create_future()
        return await never
