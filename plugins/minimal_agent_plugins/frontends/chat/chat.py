"""Typed lines go to a live session, and its events go to the view."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from os.path import expanduser
from pathlib import Path

from attrs import evolve
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.key_binding import KeyBindings

from minimal_agent import Agent
from minimal_agent.bus import CallResponded, Event, QueueChanged
from minimal_agent.cli import SlashCommand, SlashReply, echo, markdown_code, run_slash, slash_commands
from minimal_agent.live import Idle, LiveSession
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent.plugins import PluginSet, off_loop
from minimal_agent.session import Question
from minimal_agent_plugins.context.media.api import attach_file, typed_path
from minimal_agent_plugins.server.live.api import on_shutdown

from .editor import Editor, command_name
from .host import ChatHost
from .view import View

_OWN = "chat-"
"""Starts the id of a message that was typed here."""


async def run_chat(agents: Mapping[str, Agent], session_id: str | None, plugins_given: bool = False) -> None:
    async with ChatHost(agents, session_id, plugins_given) as host:
        if left := await host.left_unfinished():
            echo(f"Left unfinished: {', '.join(left)}. To go on with one: /sessions ID", dim=True)
        chat = Chat(host, await (host.open(session_id) if session_id else host.create()))
        await chat.run()
        for live in host.sessions:
            if live.busy:
                echo(f"The turn in {live.session_id} is suspended until you open that session.", dim=True)
    echo(f"\nTo go on: minimal-agent chat --session {chat.view.live.session_id}", dim=True)


class Chat:
    def __init__(self, host: ChatHost, live: LiveSession) -> None:
        keys = KeyBindings()
        self.editor = Editor()
        self.view = View(live, self.editor, keys)
        self._host = host
        self._commands: list[object] = []
        self._typed: asyncio.Queue[str] = asyncio.Queue()
        self._drafts: dict[str, list[ContentPart]] = {}
        """What was attached and not sent, in the sessions that are not on screen."""
        self._following: asyncio.Task[None] | None = None
        self._bind(keys)

    async def run(self) -> None:
        on_shutdown(self.view.exit)
        await self.view.run(self._work())

    def _bind(self, keys: KeyBindings) -> None:
        view, buffer = self.view, self.editor.buffer
        keys.add("enter", filter=~is_searching)(lambda _: self._submit())
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        keys.add("c-j")(lambda _: buffer.insert_text("\n"))
        keys.add("c-c", filter=~is_searching)(lambda _: self._interrupt())
        keys.add("<sigint>")(lambda _: self._interrupt())
        keys.add("c-d", filter=Condition(lambda: not buffer.text))(lambda _: view.spawn(self._leave()))
        keys.add("c-z")(lambda _: view.app.suspend_to_background())
        keys.add("escape", "up")(lambda _: view.spawn(self._take_back()))

    def _submit(self) -> None:
        text, question = self.editor.buffer.text.strip(), self.view.answering
        if question and command_name(text) not in self.editor.completions.commands:
            self._answer(question, text)
        elif text:
            self.editor.buffer.reset(append_to_history=True)
            if command_name(text) and self.view.asking:  # the line being handled may be the one that asks
                self.view.spawn(self._command(text))
            else:
                self._typed.put_nowait(text)

    def _answer(self, question: Question, text: str) -> None:
        answer = question.match(text) if text else None
        if text and answer is None:
            self.view.say("Answer with one of the choices or its number.", "yellow")
            return
        self.editor.buffer.reset()
        self.view.show_answer(answer)
        self.view.spawn(self.view.live.answer(question.id, answer))

    def _interrupt(self) -> None:
        view, editor, live = self.view, self.editor, self.view.live
        if live.busy or live.session.running:
            view.spawn(live.cancel())
        elif view.asking:
            view.spawn(live.answer(view.asking.question.id, None))
        elif editor.buffer.text or editor.attached:
            editor.buffer.reset(append_to_history=True)
            editor.attached = []
        else:
            view.say("Nothing is running. Ctrl-D leaves.", "dim", "  ")

    async def _work(self) -> None:
        """One line at a time, so that a message follows the `/image` or `/new` before it."""
        await self.view.spawn(self._enter(self.view.live))
        while True:
            line = await self._typed.get()
            await self.view.spawn(self._command(line) if command_name(line) else self._post(line))
            self._typed.task_done()

    async def _enter(self, live: LiveSession) -> None:
        if self._following:
            self._following.cancel()
        await self.view.enter(live)
        self._host.show(live)
        plugins = await off_loop(PluginSet, live.agent.runtime.plugins.selection, ["register_commands"])
        self._commands = [_for_terminal(each.item) for each in plugins.registrations]
        self._following = self.view.spawn(self._follow(live.session_id))
        await self._refresh()

    async def _follow(self, session_id: str) -> None:
        while True:  # a halted session is closed when it is opened afresh
            async with self._host.using(session_id) as live:
                self.view.live = live
                async for _, event in live.subscribe():
                    self._take(event)

    def _take(self, event: Event) -> None:
        self.view.show(event)
        match event:
            case QueueChanged(op="post") if event.item.id.startswith(_OWN):
                self.view.spawn(off_loop(self.editor.history.keep, event.item.message.text))
            case CallResponded() | Idle() if not event.scope_id:
                self.view.spawn(self._refresh())

    async def _refresh(self) -> None:
        self.editor.completions.commands = await slash_commands(self._commands, self.view.live)
        await self.view.refresh()

    async def _post(self, text: str) -> None:
        try:
            live = await self._host.open(self.view.live.session_id)
            content = [TextPart(text=text), *self.editor.attached] if self.editor.attached else text
            await live.post(content, id=f"{_OWN}{secrets.token_hex(6)}")
        except Exception:
            self._restore(text)
            raise
        self.editor.attached = []

    async def _command(self, line: str) -> None:
        self.view.say(line, "cyan", "> ")
        self.view.in_command = True
        try:
            reply = await run_slash(self._commands, self.view.live, line)
        finally:
            self.view.in_command = False
        if reply.text:
            self.view.show_markdown(reply.text)
        if reply.attach:
            self.editor.attached.append(reply.attach)
        if reply.quit:
            self.view.exit()
        elif reply.switch_to:
            live = await self._host.open(reply.switch_to)
            self._drafts[self.view.live.session_id] = self.editor.attached
            self.editor.attached = self._drafts.pop(live.session_id, [])
            await self._enter(live)
        else:
            await self._refresh()

    async def _take_back(self) -> None:
        """The person's last queued message returns to the input line."""
        item = next((each for each in reversed(self.view.queued) if each.origin == "user"), None)
        if item and await self.view.live.cancel_message(item.id):
            self._restore(item.message.text)
            if isinstance(parts := item.message.content, list):
                self.editor.attached += [part for part in parts if not isinstance(part, TextPart)]

    def _restore(self, text: str) -> None:
        buffer = self.editor.buffer
        if self.view.answering:  # it must not turn into an answer
            self.editor.history.append_string(text)
        else:
            buffer.document = Document("\n".join(filter(None, [text, buffer.text])))

    async def _leave(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._typed.join(), 2)
        self.view.exit()


def _for_terminal(command: object) -> object:
    """The person at this terminal may attach any file of theirs, as with `run --image`."""
    if isinstance(command, SlashCommand) and command.slash == "image":
        return evolve(command, run=_attach_own_file)
    return command


async def _attach_own_file(live: LiveSession, rest: str) -> SlashReply:
    path = typed_path(rest)
    part = await attach_file(Path(await off_loop(expanduser, path)), live.session.questions)
    return SlashReply(f"{markdown_code(path)} goes with your next message.", attach=part)
