"""One live session, as an editor shows it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import Client, RequestError, schema

from minimal_agent import ConfigError, MinimalAgentError
from minimal_agent.bus import RunEnded
from minimal_agent.cli import markdown_code, markdown_text, run_slash, slash_commands
from minimal_agent.live import TurnFailed
from minimal_agent.llm import ContentPart, Models, TextPart
from minimal_agent.plugins import PluginSet, off_loop
from minimal_agent.session import Question
from minimal_agent_plugins._shared.cli.slash import commands_named
from minimal_agent_plugins.models.api import Ceiling
from minimal_agent_plugins.permissions.api import MEANINGS, Modes
from minimal_agent_plugins.server.live.api import Host, SessionDriver
from minimal_agent_plugins.tools.todos.api import Todos

from .models import ModelChoice, UsageMeter
from .prompts import parts
from .questions import by_form, by_options
from .updates import Updates, plan, said

# Never "refusal": it tells the editor that the prompt has left the conversation, and ours stays.
_STOP_REASONS = {
    "completed": "end_turn",
    "truncated": "max_tokens",
    "max_turns": "max_turn_requests",
    "limit": "max_turn_requests",
}


class Thread:
    """It forwards events between prompts too, since a background task can ask or start a turn."""

    def __init__(
        self, host: Host, live: SessionDriver, client: Client, has_forms: bool, leaving: Callable[[], bool]
    ) -> None:
        """`leaving` says whether the process is about to end."""
        self._leaving = leaving
        self._host, self._live, self._client, self._has_forms = host, live, client, has_forms
        self._updates = Updates(live.agent.workspace_root or Path.cwd())
        self._commands: list[object] = []
        self._attached: list[ContentPart] = []
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._cursor = live.cursor
        self._moved = asyncio.Event()
        self._ending: RunEnded | TurnFailed | None = None
        self._forwarder: asyncio.Task[None] | None = None
        self._work: asyncio.Task[None] | None = None
        self._modes: Modes | None = None
        self._shown_mode: str | None = None

    async def open(self) -> None:
        """Show the conversation so far, and follow it from there."""
        plugins = await off_loop(PluginSet, self._live.agent.runtime.plugins.selection, ["register_commands"])
        self._commands = [each.item for each in plugins.registrations]
        self._modes = await self._live.session.provide(Modes)
        self._shown_mode = self._modes.current if self._modes else None
        models = await self._live.session.provide(Models)
        assert models
        self._model = ModelChoice(self._live, models, await self._live.session.provide(Ceiling))
        self._shown_model = self._model.state
        self._meter = UsageMeter(self._live, models)
        self._cursor = self._live.cursor
        for update in self._updates.history(self._live.snapshot()):
            await self._send(update)
        todos = await self._live.session.provide(Todos)
        if todos and todos.items:
            await self._send(plan(todos.items))
        self._forwarder = asyncio.create_task(self._forward())

    async def close(self) -> None:
        await self.cancel()
        if self._forwarder:
            self._forwarder.cancel()
            await asyncio.wait([self._forwarder])
        await self._host.close(self._live.session_id)

    async def prompt(self, blocks: Sequence[object]) -> Any:
        """Returns the stop reason."""
        if self._work:
            raise ConfigError("This session is at work on another prompt. Wait, or cancel that.")
        self._ending = None
        self._work = work = asyncio.create_task(self._run(blocks))
        try:
            await asyncio.wait([work])
        finally:
            try:
                if work.cancelled() or not work.done():
                    await self.cancel()
                if not self._leaving():
                    await self._caught_up()
            finally:
                self._work = None
        if work.cancelled():
            return "cancelled"
        work.result()
        return await self._stop_reason()

    async def cancel(self) -> None:
        if self._work and not self._work.done():
            self._work.cancel()
            await asyncio.wait([self._work])
        if not self._leaving():  # then closing the session suspends its turn
            await self._live.cancel()
            await self._live.wait()

    @property
    def modes(self) -> schema.SessionModeState | None:
        if self._modes is None:
            return None
        offered = [
            schema.SessionMode(id=each, name=each.capitalize(), description=MEANINGS[each])
            for each in self._modes.available
        ]
        return schema.SessionModeState(current_mode_id=self._modes.current, available_modes=offered)

    @property
    def options(self) -> list[Any]:
        """The mode is among them, since an editor that shows options shows no other modes."""
        options = [self._model.option()]
        if modes := self.modes:
            offered = [
                schema.SessionConfigSelectOption(value=each.id, name=each.name, description=each.description)
                for each in modes.available_modes
            ]
            mode = schema.SessionConfigOptionSelect(
                id="mode", name="Mode", category="mode", current_value=modes.current_mode_id, options=offered
            )
            options.insert(0, mode)
        return options

    async def set_option(self, name: str, value: str | bool) -> None:
        if name not in ("mode", "model") or not isinstance(value, str):
            raise ConfigError(f"Cannot set {name!r} to {value!r}. The options, mode and model, take a name.")
        if name == "mode":
            await self.set_mode(value)
        else:
            await self._model.choose(value)
            await self._show_options()

    async def set_mode(self, name: str) -> None:
        if self._modes is None:
            raise ConfigError("The 'permissions' plugin is not selected.")
        await self._modes.set(name)
        await self._show_options()

    async def _show_options(self) -> None:
        """They also change by /mode, /model and /ceiling, by a handoff, and when a plan is approved."""
        changed = self._model.state != self._shown_model
        self._shown_model = self._model.state
        if self._modes and self._modes.current != self._shown_mode:
            self._shown_mode = self._modes.current
            changed = True
            await self._send(schema.CurrentModeUpdate(current_mode_id=self._shown_mode))
        if changed:
            await self._send(schema.ConfigOptionUpdate(config_options=self.options))

    async def offer_commands(self) -> None:
        offered = []
        for name, each in (await slash_commands(self._commands, self._live)).items():
            hint = schema.UnstructuredCommandInput(hint=each.usage)
            takes = schema.AvailableCommandInput(hint) if each.usage else None
            offered.append(schema.AvailableCommand(name=name, description=each.help, input=takes))
        await self._send(schema.AvailableCommandsUpdate(available_commands=offered))

    async def _run(self, blocks: Sequence[object]) -> None:
        content = await off_loop(parts, blocks)
        if not content:
            raise ConfigError("The prompt is empty.")
        texts = [part.text for part in content if isinstance(part, TextPart)]
        if await self._is_command(content[0]):
            await self._command(" ".join(texts))
            self._attached += [part for part in content if not isinstance(part, TextPart)]
        else:
            content += self._attached
            message = "\n".join(texts) if len(texts) == len(content) else content
            posting = asyncio.ensure_future(self._live.post(message))
            try:
                await asyncio.shield(posting)
            finally:
                await posting  # a cancel must find the message, or its turn would start afterwards
            self._attached = []
        await self._live.wait()

    async def _is_command(self, first: ContentPart) -> bool:
        """Other text may start with a slash too, as a path does."""
        word = first.text.split(maxsplit=1)[0] if isinstance(first, TextPart) else ""
        if not word.startswith("/"):
            return False
        return bool(commands_named(word[1:], await slash_commands(self._commands, self._live)))

    async def _command(self, line: str) -> None:
        reply = await run_slash(self._commands, self._live, line)
        if reply.attach:
            self._attached.append(reply.attach)
        if reply.text:
            await self._send(said(reply.text))
        if reply.switch_to and reply.switch_to != self._live.session_id:
            hint = f"\n\nThis thread stays as it is. Load {markdown_code(reply.switch_to)} to switch."
            await self._send(said(hint))
        await self._show_options()
        await self.offer_commands()

    async def _stop_reason(self) -> str:
        ending = self._ending
        if ending is None:
            return "end_turn"
        if isinstance(ending, TurnFailed) or ending.status == "error":
            raise MinimalAgentError(ending.error if isinstance(ending, TurnFailed) else ending.reason)
        if ending.reason:
            await self._send(said(f"\n\n{markdown_text(ending.reason, 1000)}"))
        return _STOP_REASONS.get(ending.status, "cancelled")

    async def _caught_up(self) -> None:
        while self._cursor != self._live.cursor and self._forwarder and not self._forwarder.done():
            self._moved.clear()
            await self._moved.wait()

    async def _forward(self) -> None:
        try:
            async with self._host.using(self._live.session_id):
                async for cursor, event in self._live.subscribe(self._cursor):
                    for update in self._updates.of(event):
                        await self._send(update)
                    if usage := await self._meter.update(event):
                        await self._send(usage)
                    if isinstance(event, RunEnded | TurnFailed) and not event.scope_id:
                        self._ending = event
                    await self._show_options()
                    self._cursor = cursor
                    self._match_questions()
                    self._moved.set()
        finally:
            self._moved.set()
            for task in self._asking.values():
                task.cancel()

    def _match_questions(self) -> None:
        questions = {each.id: each for each in self._live.questions}
        for closed in self._asking.keys() - questions.keys():
            self._asking.pop(closed).cancel()
        for id in questions.keys() - self._asking.keys():
            self._asking[id] = asyncio.create_task(self._ask(questions[id]))

    async def _ask(self, question: Question) -> None:
        await self._caught_up()  # the editor must know of the call first
        text, session_id = None, self._live.session_id
        with suppress(RequestError, ConnectionError, ValueError):
            if question.kind == "question" and self._has_forms and not question.labels:
                text = await by_form(self._client, session_id, question)
            elif question.choices:
                diffs = None if question.agent_id else self._updates.diffs.get(question.tool_call_id or "")
                text = await by_options(self._client, session_id, question, diffs)
        if text is not None or not self._leaving():  # an editor that has gone has not declined
            await self._live.answer(question.id, text)

    async def _send(self, update: Any) -> None:
        with suppress(ConnectionError):  # the editor has gone, and the process is about to end
            await self._client.session_update(session_id=self._live.session_id, update=update)
