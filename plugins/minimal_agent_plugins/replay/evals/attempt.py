"""One attempt: a scratch workspace, the case's turns, and its checks."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from minimal_agent import LLM, Agent, AskResult, MinimalAgentError, OutputValidationError, Session
from minimal_agent.audit import read_call_records
from minimal_agent.plugins import off_loop
from minimal_agent.tools import Catalog
from minimal_agent_plugins._shared.text import sendable
from minimal_agent_plugins.environment.api import Environment

from ..scratch import scratch_agent
from ..scratch_folders import scratch_folder
from .builtin_checks import VERDICT
from .cases import Case, Suite
from .checks import Outcome, run_checks
from .results import Attempt, Status, total_cost
from .reuse import Recordings, Reuse
from .variants import AgentSource, named_model

MADE_BY = "eval"
_SECONDS_TO_STOP = 10
_JUDGE_PROMPT = "You judge the work of another assistant."


@frozen(kw_only=True)
class Setting:
    """What all the attempts of one eval share."""

    suite: Suite
    project: Path
    timeout: float
    recordings: Recordings
    default_judge: Callable[[Path], Awaitable[Agent]]
    """The agent whose model judges, so that every variant has the same judge."""


class AttemptRun:
    def __init__(self, setting: Setting, source: AgentSource, case: Case, repeat: int) -> None:
        self._setting, self._source, self._case = setting, source, case
        self._result = Attempt(
            case=case.name, variant=source.name, repeat=repeat, status="error", task="\n\n".join(case.turns)
        )
        self._sessions: list[Session] = []
        self._reuse: Reuse | None = None

    async def run(self) -> Attempt:
        """Whatever goes wrong is in the result. Only a cancellation is raised."""
        seconds = self._case.timeout or self._setting.timeout
        task = asyncio.create_task(self._guarded())
        try:
            await asyncio.wait([task], timeout=seconds)
        finally:
            if is_late := not task.done():
                task.cancel()
                await asyncio.wait([task], timeout=_SECONDS_TO_STOP)  # a tool may ignore the cancellation
        if is_late:
            self._end("error", f"It was stopped at its time limit of {seconds:g} s.")
        elif task.cancelled():
            self._end("error", "A tool or a check cancelled it.")
        return self._result.model_copy(update=self._spend())

    async def _guarded(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                await self._run(stack)
        except OutputValidationError as error:
            self._end("failed", str(error))
        except MinimalAgentError as error:
            self._end("error", str(error))
        except (Exception, SystemExit) as error:
            self._end("error", f"{type(error).__name__}: {error}")

    async def _run(self, stack: AsyncExitStack) -> None:
        case, result = self._case, self._result
        workspace = await stack.enter_async_context(scratch_folder())
        await off_loop(case.write_files, workspace)
        given = self._source.agent.behavior_prompt if self._source.agent else self._source.prompt
        self._reuse = stack.enter_context(
            self._setting.recordings.attempt(case, result.repeat, workspace, given)
        )
        original = await self._source.get(workspace)
        agent = await off_loop(scratch_agent, original, workspace, self._setting.project)
        await stack.enter_async_context(agent)
        session = await stack.enter_async_context(await agent.create_session(asked_by=MADE_BY))
        self._sessions.append(session)
        result.session_id, result.session_dir = session.session_id, str(session.session_dir)
        result.model = agent.llm.model

        services = case.make_services()
        answers = await self._ask(agent, session, services)
        result.model = await off_loop(_models_called, session) or result.model
        result.unpermitted = _unpermitted(answers)
        if answers[-1].status != "completed":
            # To run out of turns is the agent's doing. A cap is not.
            status: Status = "failed" if answers[-1].status == "max_turns" else "error"
            self._end(status, answers[-1].reason or f"The run ended with the status {answers[-1].status}.")
            return

        outcome = Outcome(
            case,
            answers,
            workspace,
            services=services,
            tool_names=await _tool_names(agent, session),
            environment=await session.provide(Environment),  # type: ignore[type-abstract]
            ask_judge=lambda prompt, model: self._judge(prompt, model, agent, workspace),
        )
        result.verdicts = await run_checks(outcome)
        found = {each.status for each in result.verdicts}
        result.status = "failed" if "failed" in found else "error" if "error" in found else "passed"

    async def _ask(
        self, agent: Agent, session: Session, services: dict[type, object]
    ) -> list[AskResult[Any]]:
        """Send each turn, until one does not complete."""
        case, answers, started = self._case, [], time.monotonic()
        try:
            for number, turn in enumerate(case.turns, 1):
                answer = await agent.ask(
                    turn,
                    session=session,
                    services=services,
                    max_turns=case.max_turns,
                    output=case.output if number == len(case.turns) else None,
                    history=(case.history or None) if number == 1 else None,
                )
                answers.append(answer)
                self._result.text = sendable(answer.text)
                if answer.status != "completed":
                    break
        finally:
            self._result.seconds = time.monotonic() - started
            self._result.reused_seconds = self._reuse.reused_seconds if self._reuse else 0.0
        return answers

    async def _judge(self, prompt: str, model: str | None, judged: Agent, workspace: Path) -> str:
        default = await self._setting.default_judge(workspace)
        model = model or self._setting.suite.judge
        llm = await off_loop(named_model, model, default) if model else default.llm
        judge = await off_loop(self._judge_agent, llm, judged)
        async with judge, await judge.create_session(asked_by=MADE_BY) as session:
            self._sessions.append(session)
            self._result.judge_session_ids.append(session.session_id)
            reply = (await judge.ask(prompt, session=session)).output
        if self._reuse and not VERDICT.search(reply.strip()):
            await off_loop(self._reuse.discard_last)  # or the error would come back for ever
        return reply

    def _judge_agent(self, llm: LLM, judged: Agent) -> Agent:
        """It has the judged agent's caps and protections, and none of its tools. Blocks."""
        runtime = judged.runtime
        selection = runtime.plugins.selection
        judge = Agent(
            llm,
            name="judge",
            prompt=_JUDGE_PROMPT,
            context_sources=[],
            enable_skills=False,
            plugins=evolve(selection, protective=frozenset(selection.names)),
            config=runtime.config,
            services=runtime.overrides,
            session_manager=judged.session_manager,
        )
        judge.spec = evolve(judge.spec, options=None)  # the settings may name provider tools
        return judge

    def _end(self, status: Status, why: str) -> None:
        self._result.status, self._result.error = status, sendable(why)

    def _spend(self) -> dict[str, object]:
        usages = [each.usage for each in self._sessions if each.usage]
        reuse = self._reuse
        return {
            "calls_made": reuse.made if reuse else 0,
            "calls_reused": reuse.reused if reuse else 0,
            "reused_usd": reuse.reused_usd if reuse else 0.0,
            "cost_usd": total_cost([each.cost_usd for each in usages]),
            "tokens": sum(each.total_tokens for each in usages),
        }


def _models_called(session: Session) -> str:
    names = (record.get("model") for record in read_call_records(session))
    return ", ".join(dict.fromkeys(filter(None, names)))


def _unpermitted(answers: list[AskResult[Any]]) -> list[str]:
    refused = (call for answer in answers for call in answer.tool_calls if call.outcome == "refused")
    return sorted({call.name for call in refused if "needs permission" in (call.text or "")})


async def _tool_names(agent: Agent, session: Session) -> set[str]:
    catalog = await session.provide(Catalog)
    names = set(catalog.by_name if catalog else ())
    if agent.handoffs:  # the catalog may be another agent's by now
        names.update(tool.name for tool in await off_loop(lambda: agent.tools))
    return names
