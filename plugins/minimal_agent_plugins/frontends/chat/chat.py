"""Typed lines go to a live session, and its events go to the view."""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from os.path import expanduser
from pathlib import Path

from attrs import evolve
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, has_selection, is_searching
from prompt_toolkit.key_binding import KeyBindings

from minimal_agent import Agent
from minimal_agent.bus import CallResponded, Event, QueueChanged
from minimal_agent.cli import (
    SlashCommand,
    SlashReply,
    echo,
    markdown_code,
    one_line,
    run_slash,
    slash_commands,
)
from minimal_agent.live import Idle, LiveSession
from minimal_agent.llm import ContentPart, TextPart
from minimal_agent.plugins import PluginSet, off_loop
from minimal_agent.session import Question
from minimal_agent_plugins._shared.attached import attached_name, attachment, typed_text
from minimal_agent_plugins.context.media.api import attach_file, typed_path
from minimal_agent_plugins.permissions.api import Modes
from minimal_agent_plugins.server.live.api import on_shutdown

from .asking import refuses
from .editor import Editor, command_name
from .host import ChatHost
from .mentions import mentioned
from .own_command import HEADER, OwnCommand
from .view import View

_OWN = "chat-"
"""Starts the id of a message that was typed here."""
_RAN = "ran-"
"""Starts the id of the output of a `!command`."""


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
        view, editor, buffer = self.view, self.editor, self.editor.buffer
        in_mention = Condition(lambda: editor.in_mention) & ~is_searching & ~has_selection
        keys.add("enter", filter=~is_searching)(lambda _: self._submit())
        keys.add("enter", filter=Condition(lambda: editor.has_chosen_path))(lambda _: editor.accept_path())
        keys.add("tab", filter=in_mention)(lambda _: editor.accept_path())
        keys.add("backspace", filter=in_mention)(lambda _: editor.erase_in_mention())
        keys.add("s-tab", filter=~has_completions)(lambda _: view.spawn(self._next_mode()))
        keys.add("escape", filter=~is_searching)(lambda _: self._escape())
        keys.add("escape", "escape", filter=~is_searching)(lambda _: self._escape())
        keys.add("escape", "<any>", filter=~is_searching)(lambda _: None)  # Alt with a key is not Esc
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        keys.add("c-j")(lambda _: buffer.insert_text("\n"))
        keys.add("c-c", filter=~is_searching)(lambda _: self._interrupt())
        keys.add("<sigint>")(lambda _: self._interrupt())
        keys.add("c-d", filter=Condition(lambda: not buffer.text))(lambda _: view.spawn(self._leave()))
        keys.add("c-o")(lambda _: view.expand())
        keys.add("c-z")(lambda _: view.app.suspend_to_background())
        keys.add("escape", "up")(lambda _: view.spawn(self._take_back()))

    def _submit(self) -> None:
        text, question = self.editor.buffer.text.strip(), self.view.answering
        is_own = text.startswith("!")
        if question and not is_own and command_name(text) not in self.editor.completions.commands:
            self._answer(question, text)
        elif text:
            self.editor.buffer.reset(append_to_history=True)
            is_command = is_own or command_name(text)
            if is_command and self.view.asking:  # the line being handled may be the one that asks
                self.view.spawn(self._handle(text))
            else:
                self.view.typed_ahead.append(text)
                self._typed.put_nowait(text)

    def _answer(self, question: Question, text: str) -> None:
        answer = question.match(text) if text else None
        reason = ""
        if text and answer is None:
            if not refuses(question, text):
                self.view.say("Answer with just one of the choices or its number.", "yellow")
                return
            answer, reason = "no", text
        self.editor.buffer.reset()
        self.view.show_answer(f"no: {reason}" if reason else answer)
        self.view.spawn(self.view.live.answer(question.id, answer, reason=reason))

    def _stop(self) -> bool:
        """Whether there was anything to stop."""
        view, live = self.view, self.view.live
        if view.own_command:
            view.own_command.stop()
        elif live.busy or live.session.running:
            view.spawn(live.cancel())
        elif view.asking:
            view.spawn(live.answer(view.asking.question.id, None))
        else:
            return False
        return True

    def _escape(self) -> None:
        if self.editor.buffer.complete_state:
            self.editor.buffer.cancel_completion()
        else:
            self._stop()

    def _interrupt(self) -> None:
        view, editor = self.view, self.editor
        if self._stop():
            return
        if editor.buffer.text or editor.attached:
            editor.buffer.reset(append_to_history=True)
            editor.attached = []
        else:
            view.say("Nothing is running. Ctrl-D leaves.", "dim", "  ")

    async def _work(self) -> None:
        """One line at a time, so that a message follows the `/image` or `/new` before it."""
        await self.view.spawn(self._enter(self.view.live))
        while True:
            line = await self._typed.get()
            self.view.typed_ahead.remove(line)
            await self.view.spawn(self._handle(line))
            self._typed.task_done()

    async def _handle(self, line: str) -> None:
        if line.startswith("!"):
            await self._run_own(line[1:].strip())
        elif command_name(line):
            await self._command(line)
        else:
            await self._post(line)

    async def _enter(self, live: LiveSession) -> None:
        if self._following:
            self._following.cancel()
        await self.view.enter(live)
        self._host.show(live)
        self.editor.list_paths_of(live)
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
                self.view.spawn(off_loop(self.editor.history.keep, typed_text(event.item.message)))
            case CallResponded() | Idle() if not event.scope_id:
                self.view.spawn(self._refresh())

    async def _refresh(self) -> None:
        self.editor.completions.commands = await slash_commands(self._commands, self.view.live)
        await self.view.refresh()

    async def _post(self, text: str) -> None:
        try:
            live = await self._host.open(self.view.live.session_id)
            await self._drop_stale_outputs(live)
            files, problems = await mentioned(live, text)
            for problem in problems:
                self.view.say(problem, "yellow")
            # A message that steers a turn would overtake the outputs that wait for the next one.
            overtaken = [
                item for item in live.session.inbox.waiting if live.busy and item.id.startswith(_RAN)
            ]
            outputs = [attachment("a command's output", item.message.text) for item in overtaken]
            parts = [*self.editor.attached, *outputs, *files]
            content = [TextPart(text=text), *parts] if parts else text
            await live.post(content, id=f"{_OWN}{secrets.token_hex(6)}")
        except Exception:
            self._restore(text)
            raise
        self.editor.attached = []
        for item in overtaken:
            await live.cancel_message(item.id)

    async def _run_own(self, line: str) -> None:
        view = self.view
        if not line or view.own_command:
            view.say(
                "Wait for your other command." if line else "Type a command, as in: !git status", "yellow"
            )
            return
        live = await self._host.open(view.live.session_id)
        command, prefix = OwnCommand(live, line), _output_prefix(live)
        view.say(line, "bold magenta", "$ ")
        view.own_command, view.in_command = command, True
        try:
            await command.run()
        finally:
            view.own_command, view.in_command = None, False
        view.show_output(command)
        await live.post(await command.for_the_model(), wake=False, id=prefix + secrets.token_hex(6))

    async def _drop_stale_outputs(self, live: LiveSession) -> None:
        """What a `!command` printed before a rewind would mislead the model about the files."""
        outputs = [item for item in live.session.inbox.waiting if item.id.startswith(_RAN)]
        for item in outputs:
            if not item.id.startswith(_output_prefix(live)) and await live.cancel_message(item.id):
                command = one_line(item.message.text.removeprefix(HEADER).partition("\n")[0], 200)
                self.view.say(f"Not sent, since it ran before a rewind: !{command}", "yellow")

    async def _next_mode(self) -> None:
        if modes := await self.view.live.session.provide(Modes):
            before = modes.current
            if await modes.cycle() == before:
                self.view.say("The settings allow no other mode.", "dim", "  ")
            self.view.app.invalidate()

    async def _command(self, line: str) -> None:
        self.view.say(line, "cyan", "> ")
        self.view.in_command = True
        try:
            reply = await run_slash(self._commands, self.view.live, line)
        finally:
            self.view.in_command = False
        if reply.text:
            self.view.show_markdown(reply.text)
        await self._drop_stale_outputs(self.view.live)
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
            self._restore(typed_text(item.message))
            if isinstance(parts := item.message.content, list):
                # What `@` added comes last, and is read again when the message is sent.
                own = takewhile(lambda part: not attached_name(part), parts)
                self.editor.attached += [part for part in own if not isinstance(part, TextPart)]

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


def _output_prefix(live: LiveSession) -> str:
    """It changes with each rewind, also one that was made while this chat was closed."""
    return f"{_RAN}{len(list(live.session.history.records('rewind.progress')))}-"


def _for_terminal(command: object) -> object:
    """The person at this terminal may attach any file of theirs, as with `run --image`."""
    if isinstance(command, SlashCommand) and command.slash == "image":
        return evolve(command, run=_attach_own_file)
    return command


async def _attach_own_file(live: LiveSession, rest: str) -> SlashReply:
    path = typed_path(rest)
    part = await attach_file(Path(await off_loop(expanduser, path)), live.session.questions)
    return SlashReply(f"{markdown_code(path)} goes with your next message.", attach=part)
