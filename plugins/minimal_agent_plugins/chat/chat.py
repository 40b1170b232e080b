"""Keys go to a live session, and its events go to the screen."""

import asyncio
import logging
import re
import secrets
import signal
import time
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from os.path import expanduser
from pathlib import Path
from typing import Any

from attrs import evolve
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings

from minimal_agent import Agent, MinimalAgentError
from minimal_agent.bus import CallResponded, Event, QueueChanged
from minimal_agent.cli import (
    SlashCommand,
    SlashReply,
    echo,
    markdown_code,
    one_line,
    quiet,
    run_slash,
    slash_commands,
)
from minimal_agent.live import Host, Idle, LiveSession, QuestionClosed, QuestionOpened, Snapshot
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent.plugins import PluginSet, off_loop
from minimal_agent.session import Question, Queued
from minimal_agent_plugins.media.api import attach_file, typed_path
from minimal_agent_plugins.preferences.api import Preferences
from minimal_agent_plugins.run.api import question_title

from .asking import Asking
from .editor import Completions, PrivateHistory
from .render import Painter, markdown, plain
from .screen import Screen
from .status import Status
from .transcript import Transcript

_COMMAND = re.compile(r"/([\w-]+)(\s|$)")
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_OWN = "chat-"
"""Starts the id of a message that was typed here."""


async def run_chat(agents: Mapping[str, Agent], session_id: str | None) -> None:
    async with Host(agents) as host:
        chat = Chat(host, await (host.open(session_id) if session_id else host.create()))
        await chat.run()
        for live in host.sessions:
            if live.busy:
                echo(f"The turn in {live.session_id} is suspended, and goes on next time.", dim=True)
    echo(f"\nTo go on: minimal-agent chat --session {chat.live.session_id}", dim=True)


async def _attach_own_file(live: LiveSession, rest: str) -> SlashReply:
    """The person at this terminal may attach any file of theirs, as with `run --image`."""
    path = typed_path(rest)
    part = await attach_file(Path(await off_loop(expanduser, path)), live.session.questions)
    return SlashReply(f"{markdown_code(path)} goes with your next message.", attach=part)


class Chat:
    def __init__(self, host: Host, live: LiveSession) -> None:
        self.live, self._host = live, host
        self._painter, self._status = Painter(), Status()
        self._history, self._completions = PrivateHistory(), Completions()
        self._buffer = Buffer(
            history=self._history, completer=ThreadedCompleter(self._completions), complete_while_typing=True
        )
        self._screen = Screen(self._buffer, self._keys(), self._above, self._prompt, self._status_line)
        self._app = self._screen.app
        self._app.after_render += lambda _: self._asking.drawn() if self._asking else None
        self._app.key_processor.before_key_press += lambda _: (
            self._asking.key_pressed() if self._asking else None
        )
        self._transcript = Transcript(self._painter, self._write)
        self._commands: list[object] = []
        self._typed: asyncio.Queue[str] = asyncio.Queue()
        self._attached: list[ContentPart] = []
        self._questions: dict[str, Question] = {}
        self._asking: Asking | None = None
        self._held: list[str] = []
        self._warned: set[str] = set()
        self._in_command = False
        self._following: asyncio.Task[None] | None = None

    async def run(self) -> None:
        for stop in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(stop, self._exit)
        self._greet(self.live)
        with quiet(self._warn), suppress(EOFError):
            await self._app.run_async(pre_run=self._start, set_exception_handler=False)
        with suppress(OSError):  # the terminal may be gone
            self._screen.write(self._held)
            self._screen.flush()

    def _start(self) -> None:
        self._spawn(self._work())
        self._spawn(self._tick())

    def _exit(self) -> None:
        if self._app.is_running and not self._app.is_done:
            self._app.exit()

    def _spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[None]:
        async def reported() -> None:
            try:
                await work
            except Exception as error:
                self._report(error)

        return self._app.create_background_task(reported())

    # What is shown

    def _greet(self, live: LiveSession) -> None:
        title = plain(f"{live.agent.name} ", "bold") + plain(f"session {live.session_id}", "not bold dim")
        hint = plain("/help lists commands · Alt-Enter adds a line · Ctrl-D leaves", "dim")
        self._screen.write(["", *self._painter.lines(title, "◆ ", "cyan"), *self._painter.lines(hint)])

    def _write(self, lines: list[str]) -> None:
        # Nothing of the model's may come between a question and its answer.
        if self._asking:
            self._held += lines
        else:
            self._screen.write(lines)

    def _say(self, text: str, style: str, mark: str = "! ") -> None:
        self._screen.write(["", *self._painter.lines(plain(text, style), mark, style)])

    def _report(self, error: Exception) -> None:
        logging.getLogger("minimal_agent").debug("The chat met an error.", exc_info=error)
        known = isinstance(error, MinimalAgentError | OSError)
        self._say(str(error) if known else f"{type(error).__name__}: {error}", "red")

    def _warn(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING and (text := record.getMessage()) not in self._warned:
            self._warned.add(text)
            self._transcript.notice(text)

    def _above(self) -> list[str]:
        room = max(self._painter.console.height - 12, 1)
        lines = [*([] if self._asking else self._transcript.preview()[-room:]), ""]
        if self._asking:
            how = (
                "Type your answer. Enter alone declines." if self._asking.ready else "Stop typing to answer."
            )
            lines += self._painter.lines(plain(f"{question_title(self._asking.question)} {how}", "yellow"))
        elif self.live.busy or self._in_command:
            frame = _SPINNER[int(time.monotonic() * 8) % len(_SPINNER)]
            lines += self._painter.lines(
                plain("Working. Type to steer, Ctrl-C to stop.", "dim"), f"{frame} ", "cyan"
            )
        waiting = self._waiting()
        for item in waiting[-3:]:
            text = f"Queued: {one_line(item.message.text, max(self._painter.console.width - 12, 10))}"
            lines += self._painter.lines(plain(text, "dim"))
        if len(waiting) > 3:
            lines += self._painter.lines(plain(f"and {len(waiting) - 3} before those", "dim"))
        return lines

    def _waiting(self) -> list[Queued]:
        return [item for item in self.live.session.inbox.waiting if item.wake]

    def _prompt(self) -> StyleAndTextTuples:
        return [("class:question", "? ") if self._asking and self._asking.ready else ("class:prompt", "> ")]

    def _status_line(self) -> StyleAndTextTuples:
        return self._status.line(self.live, len(self._attached))

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(0.12)
            if self._asking and not self._asking.ready:
                self._asking.tick()
                self._app.invalidate()
            elif not self._asking and (self.live.busy or self._in_command):
                self._app.invalidate()

    # Events

    async def _enter(self, live: LiveSession) -> None:
        if self._following:
            self._following.cancel()
        self._questions = {}
        self._ask_next()
        self.live, self._transcript = live, Transcript(self._painter, self._write)
        if preferences := await live.session.provide(Preferences):
            self._transcript.shows_reasoning = lambda: preferences.get().reasoning_display
        plugins = await off_loop(PluginSet, live.agent.runtime.plugins.selection, ["register_commands"])
        self._commands = [
            evolve(item, run=_attach_own_file)
            if isinstance(item, SlashCommand) and item.slash == "image"
            else item
            for item in (each.item for each in plugins.registrations)
        ]
        self._following = self._spawn(self._follow(live.session_id))
        await self._refresh()

    async def _follow(self, session_id: str) -> None:
        while True:  # a halted session is closed when it is opened afresh
            async with self._host.using(session_id) as self.live:
                async for _, event in self.live.subscribe():
                    self._take(event)
                    self._app.invalidate()

    def _take(self, event: Event) -> None:
        self._transcript.show(event)
        match event:
            case Snapshot():
                self._questions = {question.id: question for question in event.questions}
            case QuestionOpened():
                self._questions[event.question.id] = event.question
            case QuestionClosed():
                self._questions.pop(event.question_id, None)
            case QueueChanged(op="post") if event.item.id.startswith(_OWN):
                self._spawn(off_loop(self._history.keep, event.item.message.text))
            case CallResponded() | Idle() if not event.scope_id:
                self._spawn(self._refresh())
        self._ask_next()

    def _ask_next(self) -> None:
        if self._asking and self._asking.question.id not in self._questions:
            self._asking.close()
            self._screen.write(self._held)
            self._asking, self._held = None, []
        if not self._asking and self._questions:
            self._asking = Asking(next(iter(self._questions.values())), self._buffer)
            self._screen.write(self._asking.lines(self._painter))

    async def _refresh(self) -> None:
        self._completions.commands = await slash_commands(self._commands, self.live)
        await self._status.refresh(self.live)
        self._app.invalidate()

    # Input

    def _keys(self) -> KeyBindings:
        keys, buffer = KeyBindings(), self._buffer
        keys.add("enter", filter=~is_searching)(lambda _: self._submit())
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        keys.add("c-j")(lambda _: buffer.insert_text("\n"))
        keys.add("c-c", filter=~is_searching)(lambda _: self._interrupt())
        keys.add("<sigint>")(lambda _: self._interrupt())
        keys.add("c-d", filter=Condition(lambda: not buffer.text))(lambda _: self._leave())
        keys.add("c-z")(lambda _: self._app.suspend_to_background())
        keys.add("escape", "up")(lambda _: self._take_back())
        return keys

    def _submit(self) -> None:
        text, asking = self._buffer.text.strip(), self._asking
        command = _COMMAND.match(text)
        if asking and asking.ready and not (command and command[1].lower() in self._completions.commands):
            answer = asking.question.match(text) if text else None
            if text and answer is None:
                self._say("Answer with one of the choices or its number.", "yellow")
                return
            self._buffer.reset()
            self._screen.write(self._painter.lines(plain(answer or "declined", "bold"), "  → ", "yellow"))
            self._spawn(self.live.answer(asking.question.id, answer))
        elif text:
            self._buffer.reset(append_to_history=True)
            if command and asking:  # the line that is being handled may be the one that asks
                self._spawn(self._command(text))
            else:
                self._typed.put_nowait(text)

    def _interrupt(self) -> None:
        if self.live.busy or self.live.session.scope.run:
            self._spawn(self.live.cancel())
        elif self._asking:
            self._spawn(self.live.answer(self._asking.question.id, None))
        elif self._buffer.text or self._attached:
            self._buffer.reset(append_to_history=True)
            self._attached = []
        else:
            self._say("Nothing is running. Ctrl-D leaves.", "dim", "  ")

    def _leave(self) -> None:
        async def leave() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._typed.join(), 2)
            self._exit()

        self._spawn(leave())

    def _take_back(self) -> None:
        async def take_back(item: Queued) -> None:
            if await self.live.cancel_message(item.id):
                self._restore(item.message.text)
                if isinstance(item.message.content, list):
                    self._attached += [
                        part for part in item.message.content if not isinstance(part, TextPart)
                    ]

        if own := [item for item in self._waiting() if item.origin == "user"]:
            self._spawn(take_back(own[-1]))

    def _restore(self, text: str) -> None:
        if self._asking and self._asking.ready:  # it must not turn into an answer
            self._history.append_string(text)
        else:
            self._buffer.document = Document("\n".join(filter(None, [text, self._buffer.text])))

    async def _work(self) -> None:
        """One line at a time, so that a message follows the `/image` or `/new` before it."""
        await self._spawn(self._enter(self.live))
        while True:
            text = await self._typed.get()
            await self._spawn(self._command(text) if _COMMAND.match(text) else self._post(text))
            self._typed.task_done()

    async def _post(self, text: str) -> None:
        try:
            live = await self._host.open(self.live.session_id)
            content = [TextPart(text=text), *self._attached] if self._attached else text
            await live.post(content, id=f"{_OWN}{secrets.token_hex(6)}")
        except Exception:
            self._restore(text)
            raise
        self._attached = []

    async def _command(self, line: str) -> None:
        self._say(line, "cyan", "> ")
        self._in_command = True
        try:
            reply = await run_slash(self._commands, self.live, line)
        finally:
            self._in_command = False
        if reply.text:
            self._screen.write(["", *self._painter.lines(markdown(reply.text))])
        if reply.attach:
            self._attached.append(reply.attach)
        if reply.quit:
            self._exit()
        elif reply.switch_to:
            live = await self._host.open(reply.switch_to)
            self._greet(live)
            await self._enter(live)
        else:
            await self._refresh()
