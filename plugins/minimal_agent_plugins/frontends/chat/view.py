"""What the terminal shows of a session: its transcript, its open question and its status."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings

from minimal_agent import MinimalAgentError
from minimal_agent.bus import Event, RunEnded, ToolEnded
from minimal_agent.cli import Unrepeated, one_line, quiet
from minimal_agent.live import LiveSession, QuestionClosed, QuestionOpened, Snapshot
from minimal_agent.llm import Models, Usage
from minimal_agent.session import Question, Queued
from minimal_agent_plugins._shared.attached import typed_text
from minimal_agent_plugins._shared.errors import error_text
from minimal_agent_plugins._shared.event_text import output_lines
from minimal_agent_plugins._shared.log import log
from minimal_agent_plugins._shared.usage_text import describe_cost
from minimal_agent_plugins.compaction.api import context_use
from minimal_agent_plugins.context.preferences.api import Preferences
from minimal_agent_plugins.permissions.api import Modes
from minimal_agent_plugins.tools.shell.api import CommandOutput, running_jobs
from minimal_agent_plugins.tools.todos.api import Todos, TodosChanged

from .asking import QuestionPrompt
from .editor import Editor
from .own_command import OwnCommand
from .render import Painter, cropped, markdown, plain
from .results import LAST_LINES
from .screen import Screen
from .transcript import Transcript

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class View:
    def __init__(self, live: LiveSession, editor: Editor, keys: KeyBindings) -> None:
        self.live = live
        self.asking: QuestionPrompt | None = None
        self.in_command = False
        self.own_command: OwnCommand | None = None
        self.typed_ahead: list[str] = []
        """Lines that wait for the one before them."""
        self._modes: Modes | None = None
        self._outputs: dict[tuple[str | None, str | None], str] = {}
        """The last lines of each running command, by its agent and its call."""
        self._todos: Todos | None = None
        self._step = ""
        """The to-do that the running turn has marked as in progress."""
        self._jobs: list[str] = []
        self._editor = editor
        self._painter = Painter()
        self._model = self._context_use = ""
        self._transcript = Transcript(self._painter, self._write)
        self._questions: dict[str, Question] = {}
        self._held: list[str] = []
        self._unrepeated = Unrepeated()
        self._screen = Screen(editor.buffer, keys, self._above, self._prompt, self._status_line)
        self.app = self._screen.app
        self.app.after_render += self._drawn
        self.app.key_processor.before_key_press += self._key_pressed

    @property
    def answering(self) -> Question | None:
        """The question that what is typed now would answer."""
        return self.asking.question if self.asking and self.asking.ready else None

    @property
    def queued(self) -> list[Queued]:
        return [item for item in self.live.session.inbox.waiting if item.wake]

    async def run(self, work: Coroutine[Any, Any, object]) -> None:
        """Until `exit`, with `work` beside it."""

        def start() -> None:
            self.spawn(work)
            self.spawn(self._tick())

        with quiet(self._warn), suppress(EOFError):
            await self.app.run_async(pre_run=start, set_exception_handler=False)
        with suppress(OSError):  # the terminal may be gone
            self._screen.write(self._held)
            self._screen.flush()

    def exit(self) -> None:
        if self.app.is_running and not self.app.is_done:
            self.app.exit()

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        """An error in it is shown as a message."""

        async def reported() -> None:
            try:
                await work
            except Exception as error:
                log.debug("The chat met an error.", exc_info=error)
                self.say(str(error) if isinstance(error, OSError) else error_text(error), "red")

        return self.app.create_background_task(reported())

    async def enter(self, live: LiveSession) -> None:
        title = plain(f"{live.agent.name} ", "bold") + plain(f"session {live.session_id}", "not bold dim")
        hint = plain("/help · @file attaches · !command runs · Alt-Enter adds a line · Ctrl-D leaves", "dim")
        self._questions, self._outputs, self._step = {}, {}, ""
        self._ask_next()
        self._screen.write(["", *self._painter.lines(title, "◆ ", "cyan"), *self._painter.lines(hint)])
        self.live = live
        self._transcript = Transcript(self._painter, self._write)
        self._modes = await live.session.provide(Modes)
        self._todos = await live.session.provide(Todos)
        if preferences := await live.session.provide(Preferences):
            self._transcript.shows_reasoning = lambda: preferences.get().reasoning_display

    def show(self, event: Event) -> None:
        self._transcript.show(event)
        match event:
            case Snapshot():
                self._questions = {question.id: question for question in event.questions}
                if self._todos and any(item["status"] != "completed" for item in self._todos.items):
                    self._transcript.todos(self._todos.items)
            case CommandOutput():
                self._outputs[event.scope_id, event.tool_call_id] = event.text
            case ToolEnded():
                self._outputs.pop((event.scope_id, event.tool_call_id), None)
            case TodosChanged() if not event.scope_id:
                self._step = next(
                    (item["content"] for item in event.items if item["status"] == "in_progress"), ""
                )
            case RunEnded():
                if not event.scope_id:
                    self._step = ""
                self._outputs = {key: text for key, text in self._outputs.items() if key[0] != event.scope_id}
            case QuestionOpened():
                self._questions[event.question.id] = event.question
            case QuestionClosed():
                self._questions.pop(event.question_id, None)
        self._ask_next()
        self.app.invalidate()

    def say(self, text: str, style: str, mark: str = "! ") -> None:
        self._screen.write(["", *self._painter.lines(plain(text, style), mark, style)])

    def show_answer(self, answer: str | None) -> None:
        self._screen.write(self._painter.lines(plain(answer or "declined", "bold"), "  → ", "yellow"))

    def show_output(self, command: OwnCommand) -> None:
        self._transcript.interrupt()
        lines = output_lines(command.output.text)
        if command.ending != "exit status 0" or not lines:
            lines.append(f"[{command.ending}]")
        self._screen.write(self._painter.lines(plain("\n".join(lines)), "  └ ", "dim"))

    def expand(self) -> None:
        if lines := self._transcript.expand():
            self._screen.write(lines)
        else:
            self.say("No shortened result is left to show.", "dim", "  ")

    def show_markdown(self, text: str) -> None:
        self._screen.write(["", *self._painter.lines(markdown(text))])

    async def refresh(self) -> None:
        """Read what the status line shows."""
        live = self.live
        self._model = live.agent.llm.model
        with suppress(MinimalAgentError):  # what a turn would stumble on, that turn reports
            if models := await live.session.provide(Models):
                self._model = models.current.model
            use = await context_use(live.agent, live.session)
            tokens, window = use.tokens, use.window
            share = f"{tokens / window:.0%} of {window:,}" if window else f"{tokens:,} tokens"
            self._context_use = f"context {share}"
        self.app.invalidate()

    def _write(self, lines: list[str]) -> None:
        # Nothing of the model's may come between a question and its answer.
        if self.asking:
            self._held += lines
        else:
            self._screen.write(lines)

    def _warn(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and self._unrepeated.filter(record):
            self._transcript.notice(record.getMessage())

    def _ask_next(self) -> None:
        if self.asking and self.asking.question.id not in self._questions:
            self.asking.close()
            self._screen.write(self._held)
            self.asking, self._held = None, []
        if not self.asking and self._questions:
            question = next(iter(self._questions.values()))
            self.asking = QuestionPrompt(question, self._editor.buffer, self._transcript.is_plan(question))
            self._screen.write(self.asking.lines(self._painter))
            self._transcript.asked(question)

    def _drawn(self, _: object) -> None:
        if self.asking:
            self.asking.drawn()

    def _key_pressed(self, _: object) -> None:
        if self.asking:
            self.asking.key_pressed()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(0.12)
            if (jobs := running_jobs(self.live.session.view)) != self._jobs:
                self._jobs = jobs
                self.app.invalidate()
            if self.asking and not self.asking.ready:
                self.asking.tick()
                self.app.invalidate()
            elif not self.asking and (self.live.busy or self.in_command):
                self.app.invalidate()

    def _above(self) -> list[str]:
        paint, (width, height) = self._painter.lines, self._painter.console.size
        if self.asking:
            how = "Type your answer. Enter alone declines." if self.asking.ready else "Stop typing to answer."
            lines = ["", *paint(plain(f"{self.asking.title} {how}", "yellow"))]
        else:
            lines = [*[*self._transcript.preview(), *self._last_lines()][-max(height - 12, 1) :], ""]
            if self.live.busy or self.in_command:
                frame = _SPINNER[int(time.monotonic() * 8) % len(_SPINNER)]
                lines += paint(plain(self._doing(width), "dim"), f"{frame} ", "cyan")
        queued = [*(typed_text(item.message) for item in self.queued), *self.typed_ahead]
        for text in queued[-3:]:
            lines += paint(plain(f"Queued: {one_line(text, max(width - 12, 10))}", "dim"))
        if len(queued) > 3:
            lines += paint(plain(f"and {len(queued) - 3} before those", "dim"))
        return lines

    def _last_lines(self) -> list[str]:
        outputs = [self.own_command.output.text] if self.own_command else self._outputs.values()
        rows = [line[:400] for text in outputs for line in output_lines(text)[-LAST_LINES:]]
        return self._painter.lines(cropped(plain("\n".join(rows), "dim")), "    ") if rows else []

    def _doing(self, width: int) -> str:
        if self.own_command:
            return "Running your command. Esc stops it."
        step = self._step or "Working"
        return f"{one_line(step, max(width - 36, 10)).rstrip('.')}. Type to steer, Esc to stop."

    def _prompt(self) -> StyleAndTextTuples:
        return [("class:question", "? ") if self.answering else ("class:prompt", "> ")]

    def _status_line(self) -> StyleAndTextTuples:
        usage, halted = self.live.session.usage or Usage(cost_usd=0.0), self.live.session.halted
        attached = f"{len(self._editor.attached)} attached" if self._editor.attached else ""
        parts = [one_line(self._model, 40), describe_cost(usage), self._context_use, attached]
        line: StyleAndTextTuples = [("", "  ")]
        if self._modes:
            line += [("class:mode", f"{self._modes.current} mode"), ("class:quiet", " (Shift-Tab) · ")]
        line.append(("class:quiet", " · ".join(filter(None, parts))))
        if self._jobs:
            jobs = f"{len(self._jobs)} in the background (/jobs): {', '.join(self._jobs)}"
            line.append(("class:quiet", f"\n  {one_line(jobs, max(self._painter.console.width - 4, 10))}"))
        return [*line, ("class:halt", f"\n  Halted: {one_line(str(halted), 300)}")] if halted else line
