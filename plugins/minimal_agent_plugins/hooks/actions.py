"""What a rule does."""

import asyncio
import json
from collections.abc import Collection
from contextlib import suppress
from time import monotonic
from typing import Any

from attrs import asdict, define, evolve
from pydantic import BaseModel, ValidationError

from minimal_agent import MinimalAgentError, SessionBusyError, SessionView
from minimal_agent.errors import UnavailableError
from minimal_agent.session import Inbox
from minimal_agent_plugins._shared.fencing import fence
from minimal_agent_plugins._shared.templates.api import evaluate, render, render_wrapped
from minimal_agent_plugins.environment.api import Capture, Environment
from minimal_agent_plugins.server.live.api import host_of

from .api import HookEvent, PipelineLauncher, stable_id
from .echoes import MAX_ECHOES, Echoes, changed_paths
from .rules import SESSION, Rule
from .state import Backlog, HookTurns, ProgramRuns

MAX_OUTPUT = 256_000
RETRY_SECONDS = 60
"""How long a push waits for another session that cannot take it."""


class HookError(MinimalAgentError):
    """A rule's action failed. What a program `said` is content, so the audit leaves it out."""

    def __init__(self, problem: str, said: str = "") -> None:
        super().__init__(f"{problem} It said: {said!r}" if said else problem)
        self.problem = problem


class Output(BaseModel, extra="forbid", defer_build=True):
    """What a program prints under `capture`."""

    push: str | None = None
    wake: bool | None = None
    deny: str | bool | None = None


@define(eq=False)
class Actions:
    _session: SessionView
    _inbox: Inbox
    _turns: HookTurns
    _backlog: Backlog
    _echoes: Echoes
    _runs: ProgramRuns
    _environment: Environment | None = None
    _pipelines: PipelineLauncher | None = None

    async def run(self, rule: Rule, event: HookEvent) -> str | None:
        """Returns why the tool call is denied, if it is."""
        config, output = rule.config, Output()
        values = {**event.fields, "event": event.name, "session_id": self._session.id}
        backlog_id = event.id
        event = evolve(event, id=self._id(rule, event))
        if rule.layer == SESSION:  # the model's own rules always count at the valve
            event = evolve(event, origin="hook", paced=False)
        if config.when and not await evaluate(config.when, values):
            return None
        if config.push:
            output.push = await _render(config.push, values, event.outside)
        elif config.exec:
            output = await self._exec(rule, config.exec, values, backlog_id)
            if event.outside and output.push and output.push.strip():  # it may quote what it read
                output.push = fence(output.push, f"a program that read the event {event.name}")
        elif config.pipeline and self._pipelines:
            self._check_valve(event)
            await self._pipelines.launch(config.pipeline, values, event)
        else:
            raise HookError("The 'pipelines' plugin is not selected.")
        if output.push and output.push.strip():
            wake = config.wake if output.wake is None else output.wake
            if event.name == "turn_end" and event.fields["status"] != "completed":
                # What a person or a limit stopped stays stopped, unless the rule is about just that.
                wake = wake and "status" in dict(rule.matches.equal)
            await self._push(rule, output.push, event, wake)
        if output.deny and event.name != "before_tool":
            raise HookError("Only a before_tool rule can deny.")
        return "no reason given" if output.deny is True else output.deny or None

    def has_pushed(self, rule: Rule, event: HookEvent) -> bool:
        return self._inbox.was_posted(self._id(rule, event) or "")

    def _id(self, rule: Rule, event: HookEvent) -> str | None:
        return event.id and f"h-{stable_id(self._session.id, event.id, rule.name)}"

    async def _push(self, rule: Rule, text: str, event: HookEvent, wake: bool) -> None:
        live, target = self._session.live, rule.config.session
        about = {"hook": rule.name, "paced": event.paced}
        if target in (None, self._session.id):
            # With nobody to start a turn, it would wait for ever. As a note it joins the next one.
            wake = wake and live is not None
            if wake:
                self._check_valve(event)
            await self._inbox.post(text, origin=event.origin, wake=wake, id=event.id, about=about)
            return
        host = host_of(live)
        if not (target and host):
            raise HookError("Another session can be reached only under run, chat, serve or a Host.")
        deadline = monotonic() + RETRY_SECONDS
        while True:
            try:
                async with host.using(target) as other:
                    await other.post(text, origin=event.origin, wake=wake, id=event.id, about=about)
                return
            except (SessionBusyError, UnavailableError):
                if not event.id or monotonic() > deadline:
                    raise
            await asyncio.sleep(0.2)

    def _check_valve(self, event: HookEvent) -> None:
        if self._turns.shut and event.origin == "hook" and not event.paced:
            raise HookError("Hooks start no turn until a person writes (hooks.max_turns).")

    async def _exec(self, rule: Rule, argv: list[str], values: dict[str, Any], id: str | None) -> Output:
        workspace, timeout = self._session.workspace_root, rule.config.timeout
        if self._environment is None or workspace is None:
            raise HookError("exec needs a workspace and the 'environment' plugin.")
        stdout, stderr = Capture(MAX_OUTPUT), Capture(1000)
        stdin = json.dumps(values, default=str).encode() + b"\n"
        if (depth := await self._echoes.depth(values, workspace, self._runs.runs)) >= MAX_ECHOES:
            raise HookError(
                f"{argv[0]} was not run: {MAX_ECHOES} programs in a row each changed a watched file and so "
                "set off the next. Leave what they write out of the rule's match."
            )
        with suppress(SessionBusyError):  # then the run that holds it takes the snapshots
            async with self._session.held():
                await self._session.before_side_effect()
        if id:
            async with self._session.held():  # on disk before the program starts
                self._backlog.record(id=id, started=rule.name)
        with self._echoes.running(depth) as run:
            status = await self._environment.run(
                workspace, argv, timeout=timeout, stdout=stdout, stderr=stderr, stdin=stdin
            )
        if (live := self._session.live) and live.relayed and any(changed_paths(values)):
            self._runs.record(**asdict(run))
        if status is None:
            raise HookError(f"{argv[0]} was stopped at the timeout of {timeout:g} s.")
        if status:
            said = stderr.text.strip() or stdout.text.strip()[-1000:]
            raise HookError(f"{argv[0]} exited with status {status}.", said)
        if not rule.config.capture or not stdout.data.strip():
            return Output()
        if stdout.dropped:
            raise HookError(f"{argv[0]} printed over the limit of {MAX_OUTPUT:,} bytes.")
        try:
            return Output.model_validate_json(stdout.data.decode("utf-8-sig", "replace"))
        except ValidationError:
            raise HookError(
                f"{argv[0]} must print one JSON object with push, wake or deny.", stdout.text[:200]
            ) from None


async def _render(template: str, values: dict[str, Any], outside: Collection[str]) -> str:
    """The rule's words stay instructions. Each `{{ }}` is fenced, unless it gives one of our own values."""
    if not outside:
        return await render(template, values)
    ours = {str(value) for name, value in values.items() if name not in outside}
    source = f"the event {values['event']}"
    return await render_wrapped(template, values, lambda text: text if text in ours else fence(text, source))
