"""Walking a pipeline. After a crash it is walked again, and the journal answers for what was done."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from minimal_agent import ConfigError
from minimal_agent.llm import LimitReached
from minimal_agent_plugins._shared.fencing import fence, is_fenced, unfenced

from .effects import Effects, StepFailed
from .format import Pipeline, Step
from .values import fill, fill_wrapped

AT_A_TIME = 8
MAX_STEPS = 10_000

Known = Mapping[str, Any]
EXPOSED = "<exposed>"
"""Among what a step knows: whether an earlier one brought in external text."""


class ExternalText:
    """Where external text came into one run, so that it stays fenced however the steps take it apart."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._whole: set[str] = set()

    def came_in(self, path: str, text: str) -> None:
        self._paths.update(path[: end.start()] for end in re.finditer(r"[.~]|$", path))
        self._whole.add(text)

    def reached(self, path: str) -> bool:
        """Whether it came in at this step, or at one within it."""
        return path in self._paths

    def fenced(self, text: str) -> str:
        return text if text in self._whole or not text else fence(text, "a pipeline's earlier step")

    def plain(self, text: str) -> str:
        return unfenced(text) if text in self._whole else text


class Flow:
    def __init__(self, pipelines: Mapping[str, Pipeline], effects: Effects) -> None:
        self._pipelines = pipelines
        self._effects = effects
        self.outside = ExternalText()
        self._slots = asyncio.Semaphore(AT_A_TIME)
        self._count = 0

    async def run(
        self, name: str, given: Any, path: str = "", *, admitted: bool = False, exposed: bool = False
    ) -> Any:
        pipeline = self._pipelines[name]
        given = pipeline.accept(given)
        if not admitted:
            await self._effects.admit(pipeline, given, f"{path}{name}")
        known = {"input": given, "result": given, EXPOSED: exposed}
        return await self._steps(pipeline.steps, known, f"{path}{name}")

    async def _steps(self, steps: list[Step], outer: Known, path: str) -> Any:
        known = dict(outer)
        for number, step in enumerate(steps, 1):
            result = await self._tried(step, known, f"{path}.{number}")
            known["result"] = known[step.get("name", "result")] = result
            known[EXPOSED] |= self.outside.reached(f"{path}.{number}")
        return known["result"]

    async def _tried(self, step: Step, known: Known, path: str) -> Any:
        for attempt in range(step["retries"] + 1):
            await self._between_steps()
            try:
                return await self._step(step, known, f"{path}~{attempt}" if attempt else path)
            except (StepFailed, ConfigError) as error:
                failure = error if isinstance(error, StepFailed) else StepFailed(str(error))
                if failure.final:
                    break
        if step["on_error"] == "continue":
            return {"error": str(failure)}
        if failure.placed and step["kind"] != "call":
            raise failure
        raise StepFailed(f"{step['key']}: {failure}", final=failure.final, placed=True)

    async def _between_steps(self) -> None:
        await asyncio.sleep(0)
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # which a tool swallowed
        self._count += 1
        if self._count > MAX_STEPS:
            raise LimitReached(f"The pipeline stopped at the limit of {MAX_STEPS:,} steps.")

    async def _step(self, step: Step, known: Known, path: str) -> Any:
        kind = step["kind"]
        if kind in ("tool", "agent"):
            async with self._slots:
                result, text = await self._effects.do(step, await self._given(step, known), path)
            if is_fenced(text):
                self.outside.came_in(path, text)
            return result
        if kind == "call":
            given = await fill(step.get("input", "{{ result }}"), known)
            return await self.run(step["call"], given, f"{path}.", exposed=known[EXPOSED])
        if kind == "parallel":
            bodies = list(step["parallel"].values())
            results = await _in_order(len(bodies), lambda i: self._steps(bodies[i], known, f"{path}.{i}"))
            return dict(zip(step["parallel"], results, strict=True))
        value = await fill(step[kind], known)
        if kind == "transform":
            return value
        if kind == "match":
            return await self._match(step, value, known, path)
        if not isinstance(value, list):
            raise StepFailed(f"{kind} needs a list, and got {json.dumps(value)[:80]}.")
        if len(value) > MAX_STEPS - self._count:
            raise LimitReached(f"{len(value):,} items would pass the limit of {MAX_STEPS:,} steps.")

        def body(index: int, **more: Any) -> Awaitable[Any]:
            own = {**known, "item": value[index], "index": index, **more}
            return self._steps(step["steps"], own, f"{path}.{index}")

        if kind == "for_each":
            return await _in_order(len(value), body)
        total = await fill(step.get("initial"), known)
        for index in range(len(value)):
            total = await body(index, total=total, **{EXPOSED: known[EXPOSED] or self.outside.reached(path)})
        return total

    async def _given(self, step: Step, known: Known) -> Any:
        """A tool's arguments, or an agent's task, in which the author's words stay instructions."""
        if step["kind"] == "tool":
            return await fill(step.get("args", {}), known)
        if known[EXPOSED]:
            return await fill_wrapped(step["agent"], known, self.outside.fenced)
        return await fill(step["agent"], known)

    async def _match(self, step: Step, value: Any, known: Known, path: str) -> Any:
        label, cases = value.strip() if isinstance(value, str) else json.dumps(value), list(step["cases"])
        alike = [case for case in cases if case.casefold() == label.casefold()]
        if label in cases or alike:
            case = label if label in cases else alike[0]
            return await self._steps(step["cases"][case], known, f"{path}.{cases.index(case)}")
        if "default" not in step:
            raise StepFailed(f"no case is {label[:80]!r}, and there is no default.")
        return await self._steps(step["default"], known, f"{path}.default")


async def _in_order(count: int, work: Callable[[int], Awaitable[Any]]) -> list[Any]:
    """After a failure no more start, but those under way finish, so that their outcome is known."""
    results: list[Any] = [None] * count
    failures: dict[int, Exception] = {}
    waiting = iter(range(count))

    async def worker() -> None:
        while not failures and (index := next(waiting, None)) is not None:
            try:
                results[index] = await work(index)
            except Exception as error:
                failures[index] = error

    async with asyncio.TaskGroup() as group:
        workers = [group.create_task(worker()) for _ in range(min(count, AT_A_TIME))]
    for each in workers:
        each.result()  # a group ignores a cancelled one
    if failures:
        # The gravest, so that a lesser one does not get it retried or passed over.
        raise min(
            (failures[index] for index in sorted(failures)),
            key=lambda error: (isinstance(error, StepFailed), not getattr(error, "final", False)),
        )
    return results
