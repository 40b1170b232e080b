"""Running a suite: every case, by every variant, side by side."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TypedDict, Unpack

from attrs import frozen

from minimal_agent import Agent, ConfigError
from minimal_agent.errors import suggestion
from minimal_agent.plugins import off_loop, resolved

from .attempt import AttemptRun, Setting
from .cap import name_the_cap, under_cap
from .cases import Case, Suite, load_suite
from .results import Attempt, Report, VariantReport
from .reuse import Mode, Recordings, folder_for
from .unfinished import Unfinished
from .variants import AgentFactory, AgentSource, Variant, as_variants, variants_of

DEFAULT_JOBS = 4
DEFAULT_TIMEOUT = 600
Cases = Suite | Path | str | Case | Iterable[Case]
Subject = Variant | Agent | AgentFactory | str


class EvalOptions(TypedDict, total=False):
    """What `evaluate` and `evaluate_sync` take. None is the default."""

    cases: Sequence[str] | None
    """Only those with these names, which may be patterns."""
    repeats: int | None
    """Attempts at each case, in place of the case's own number."""
    jobs: int | None
    """How many attempts run at once. 4 unless given."""
    timeout: float | None
    """Seconds for an attempt whose case sets no limit. 600 unless given."""
    max_cost: float | None
    """In USD, for all the attempts and judges together."""
    max_tokens: int | None
    """The same in tokens."""
    judged_by: Variant | None
    """The variant whose model judges, where the suite names no judge. The first unless given."""
    fresh: bool
    """Reuse no recorded reply."""
    offline: bool
    """Call no model. An attempt that needs a reply which is not recorded is an error."""
    resume: bool
    """With False, the attempts that an interrupted eval finished are run again."""
    recordings: Path | str | None
    """The folder of recorded replies. By default it is beside the case file."""
    prune: bool
    """Delete the outdated recordings of what ran, if no attempt had an error."""
    workspace_root: Path | str | None
    """The project, whose settings apply and where the sessions are kept. The current folder unless given."""
    on_result: Callable[[Attempt], object] | None
    """Gets each attempt as it ends."""


@frozen
class _Job:
    source: AgentSource
    case: Case
    repeat: int
    key: str


async def evaluate(suite: Cases, *variants: Subject, **options: Unpack[EvalOptions]) -> Report:
    """Run each case with each variant, in a scratch workspace, and check what it did.

    `suite` is a case file's path, a `Suite` or cases. With no variants, the file's are used, or else the
    agent of the settings. A case that fails or breaks raises nothing: it is in the report.
    """
    _check(options)
    started, report_time = time.monotonic(), datetime.now(UTC)
    suite = await off_loop(_as_suite, suite)
    project = await off_loop(Path(options.get("workspace_root") or Path.cwd()).resolve)
    chosen = as_variants(variants) or variants_of(suite)
    if options.get("prune") and suite.variants:
        left = {each.name for each in variants_of(suite)} - {each.name for each in chosen}
        if left:
            raise ConfigError(f"To prune, run every variant. {min(left)!r} would lose its recordings.")
    planned = list(_plan(suite, options.get("repeats"), options.get("cases")))

    async with AsyncExitStack() as stack:
        sources = []
        for variant in chosen:
            sources.append(await off_loop(AgentSource, variant, project))
            stack.push_async_callback(sources[-1].aclose)
        judge = sources[0]
        if judged_by := options.get("judged_by"):
            judge = await off_loop(AgentSource, judged_by, project)
            stack.push_async_callback(judge.aclose)
        conditions = suite.name, suite.judge, bool(options.get("fresh"))
        unfinished = await off_loop(Unfinished, project, *conditions)
        # Case by case, so that a cap which runs out leaves every variant the same cases.
        jobs = await off_loop(
            lambda: [
                _Job(source, case, repeat, unfinished.key(case, variant, source.agent, repeat))
                for case, repeat in planned
                for variant, source in zip(chosen, sources, strict=True)
            ]
        )
        setting = Setting(
            suite=suite,
            project=project,
            timeout=options.get("timeout") or DEFAULT_TIMEOUT,
            recordings=_recordings(suite, project, options),
            default_judge=judge.get,
        )
        attempts = await _run_all(jobs, setting, unfinished, options)
        await off_loop(unfinished.clear)
        if options.get("prune") and not any(each.resumed or each.status == "error" for each in attempts):
            await off_loop(setting.recordings.prune)

    return Report(
        suite=suite.name,
        started_at=report_time,
        seconds=time.monotonic() - started,
        variants=[
            VariantReport(name=each.name, attempts=[one for one in attempts if one.variant == each.name])
            for each in chosen
        ],
    )


def evaluate_sync(suite: Cases, *variants: Subject, **options: Unpack[EvalOptions]) -> Report:
    """`evaluate`, for code with no event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        raise RuntimeError("evaluate_sync would block the event loop here. Use: await evaluate(...)")

    async def run() -> Report:
        async with AsyncExitStack() as stack:
            for each in variants:
                agent = each.agent if isinstance(each, Variant) else each
                if isinstance(agent, Agent):
                    stack.push_async_callback(agent.aclose)  # its connections end with this loop
            return await evaluate(suite, *variants, **options)

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(run())


def planned_attempts(
    suite: Suite, variants: int, repeats: int | None = None, cases: Sequence[str] | None = None
) -> int:
    """How many attempts an eval with so many variants makes."""
    return variants * sum(1 for _ in _plan(suite, repeats, cases))


async def _run_all(
    jobs: list[_Job], setting: Setting, unfinished: Unfinished, options: EvalOptions
) -> list[Attempt]:
    attempts: dict[str, Attempt] = {}
    waiting, on_result = iter(jobs), options.get("on_result")
    usd, tokens = options.get("max_cost"), options.get("max_tokens")
    usd = setting.suite.max_cost if usd is None else usd

    async def attempt(job: _Job) -> Attempt:
        if options.get("resume", True) and (kept := await off_loop(unfinished.get, job.key)):
            return kept.model_copy(update={"resumed": True})
        result = await AttemptRun(setting, job.source, job.case, job.repeat).run()
        name_the_cap(result, usd, tokens)
        if result.status != "error":  # an error may not happen again
            await off_loop(unfinished.keep, job.key, result)
        return result

    async def worker() -> None:
        for job in waiting:
            attempts[job.key] = await attempt(job)
            if on_result:
                await resolved(on_result(attempts[job.key]))

    async def work() -> None:
        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(min(options.get("jobs") or setting.suite.jobs or DEFAULT_JOBS, len(jobs))):
                    workers.create_task(worker())
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    await under_cap(work, usd, tokens)
    return [attempts[job.key] for job in jobs]


def _recordings(suite: Suite, project: Path, options: EvalOptions) -> Recordings:
    default = folder_for(suite.path or project / ".minimal_agent" / "evals" / "cases")
    mode: Mode = "fresh" if options.get("fresh") else "offline" if options.get("offline") else "reuse"
    return Recordings(Path(options.get("recordings") or default), mode, suite.varies)


def _as_suite(given: Cases) -> Suite:
    if isinstance(given, Suite):
        return given
    if isinstance(given, Path | str):
        return load_suite(given)
    cases = [given] if isinstance(given, Case) else list(given)
    for each in cases:
        if not isinstance(each, Case):
            raise ConfigError(f"{each!r} is not a case. Write Case(name, task, expect).")
    return Suite(tuple(cases))


def _plan(suite: Suite, repeats: int | None, names: Sequence[str] | None) -> Iterator[tuple[Case, int]]:
    known = [case.name for case in suite.cases]
    wanted: set[str] = set()
    for name in [names] if isinstance(names, str) else names or ():
        matching = [name] if name in known else [each for each in known if fnmatchcase(each, name)]
        if not matching:
            raise ConfigError(f"No case is named {name!r}. {suggestion(name, known)}")
        wanted.update(matching)
    for case in suite.cases:
        if not wanted or case.name in wanted:
            for repeat in range(1, (repeats or case.repeats or 1) + 1):
                yield case, repeat


def _check(options: EvalOptions) -> None:
    for name, value in options.items():
        if name not in EvalOptions.__annotations__:
            hint = suggestion(name, EvalOptions.__annotations__)
            raise TypeError(f"Unexpected keyword argument {name!r}. {hint}")
        if value is None:
            continue
        if name in ("repeats", "jobs", "max_tokens") and not (isinstance(value, int) and value > 0):
            raise ConfigError(f"{name} must be a whole number above 0, not {value!r}.")
        if name == "timeout" and not (isinstance(value, int | float) and 0 < value < math.inf):
            raise ConfigError(f"timeout must be a number of seconds above 0, not {value!r}.")
        if name == "max_cost" and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise ConfigError(f"max_cost must be an amount in USD of 0 or more, not {value!r}.")
    if options.get("prune") and options.get("cases"):
        raise ConfigError("To prune, run every case. Otherwise the others would lose their recordings.")
    if options.get("fresh") and options.get("offline"):
        raise ConfigError("An eval cannot be both fresh and offline: it would have no reply to use.")
