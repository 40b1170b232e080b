"""Running one script in Monty.

It uses the sync API from threads: the async one can abort Python at exit.
"""

import asyncio
import json
import os
import reprlib
import signal
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import Any, TypeVar

import pydantic_monty as monty

from minimal_agent.errors import suggestion
from minimal_agent.plugins import finish, in_own_thread, off_loop
from minimal_agent.tools import AnyTool, ToolError

from .calls import REFUSED, Call, Calls
from .config import CodeModeConfig
from .journal import ScriptRecord
from .values import json_start, parse_result, result_schema

T = TypeVar("T")
OTHER_PAUSES = 10_000
"""For what is no tool call: imports, sleeps and names."""


class Script:
    """Given the same results it does the same, so it goes on after a restart by running again."""

    def __init__(self, functions: Mapping[str, AnyTool], calls: Calls, config: CodeModeConfig) -> None:
        self._functions, self._calls, self._config = functions, calls, config
        self._unstarted: dict[int, tuple[AnyTool, dict[str, Any]]] = {}
        self._started: dict[int, tuple[AnyTool, asyncio.Task[Call]]] = {}
        self._sleeps: set[int] = set()
        self._schemas: dict[str, dict[str, Any]] = {}
        self._count, self._slept = 0, 0.0
        self._worker: int | None = None
        self._output = ""

    @property
    def output(self) -> str:
        """What it printed, and then its value."""
        text, limit = self._output.rstrip("\n"), self._config.max_output_chars
        if len(text) > limit:
            text = f"{text[:limit]}\n[Cut at {limit} characters (code_mode.max_output_chars).]"
        if self._unstarted:
            names = ", ".join(sorted({tool.name for tool, _ in self._unstarted.values()}))
            text += f"\n[Not run, since they were never awaited: {len(self._unstarted)} calls of {names}.]"
        return text.lstrip("\n")

    async def run(self, code: str, record: ScriptRecord) -> None:
        """Raises `ToolError` if it fails."""
        stack = ExitStack()
        try:
            session = await off_loop(self._open, stack, record)
            paused = await self._step(lambda: session.feed_start(code, print_callback=self._print))
            while not isinstance(paused, monty.MontyComplete):
                paused = await self._resume(paused)
            await off_loop(self._keep_value, paused)
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            text = error.display()
            text = text if len(text) < 3000 else f"{text[:1500]}\n[...]\n{text[-1500:]}"
            raise ToolError(f"the script failed.\n{text}") from None
        except monty.MontyError as error:
            raise ToolError(f"the script was stopped: {error}") from None
        finally:
            await off_loop(stack.close)

    def _open(self, stack: ExitStack, record: ScriptRecord) -> monty.MontySession:
        pool = stack.enter_context(monty.Monty(min_processes=0, max_processes=1))
        session = pool.checkout(
            script_name="script.py",
            limits={
                "max_feed_duration_secs": self._config.max_seconds,
                "max_memory": self._config.max_memory_mb * 2**20,
                "max_suspensions": 3 * self._config.max_calls + OTHER_PAUSES,
            },
            os_policy={
                "datetime": datetime.fromisoformat(record.began),
                "random_start": {"seed": record.seed},
                "sleep": "call_host",
            },
        )
        self._worker = stack.enter_context(session).worker_pid
        return session

    async def _step(self, work: Callable[[], T]) -> T:
        """Let the interpreter run to its next pause. A cancellation does not wait for that."""
        running = asyncio.wrap_future(in_own_thread(work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            if self._worker and not running.done():
                with suppress(ProcessLookupError):
                    os.kill(self._worker, signal.SIGTERM)
            with suppress(monty.MontyError):
                await finish(running)
            raise

    async def _resume(
        self, paused: monty.FunctionSnapshot | monty.NameLookupSnapshot | monty.FutureSnapshot
    ) -> monty.SyncSnapshot:
        if isinstance(paused, monty.FutureSnapshot):
            results = await self._next_result(paused.pending_call_ids)
            return await self._step(lambda: paused.resume(results))
        if isinstance(paused, monty.NameLookupSnapshot):
            if paused.variable_name in self._functions:
                return await self._step(lambda: paused.resume(value=_function(paused.variable_name)))
            return await self._step(paused.resume)
        if not paused.is_os_function:
            answer = await off_loop(self._take_call, paused)
        elif paused.function_name in ("time.sleep", "asyncio.sleep"):
            answer = await self._sleep(paused)
        else:
            return await self._step(paused.resume_auto)  # with no mount and no handler, it refuses
        return await self._step(lambda: paused.resume(answer))

    def _take_call(self, paused: monty.FunctionSnapshot) -> monty.ExternalResult:
        name = paused.function_name
        if name not in self._functions:
            return {
                "exception": NameError(f"name {name!r} is not defined. {suggestion(name, self._functions)}")
            }
        tool, positional, keywords = self._functions[name], paused.args, paused.kwargs
        names = (
            list(tool.as_llm_tool().parameters.get("properties", {}))[: len(positional)] if positional else []
        )
        if len(names) < len(positional) or keywords.keys() & names:
            return {"exception": TypeError(f"{name}() takes each argument once, by keyword")}
        self._count += 1
        if self._count > self._config.max_calls:
            raise ToolError(f"a script may make {self._config.max_calls} calls (code_mode.max_calls).")
        try:
            text = json_start(dict(zip(names, positional, strict=True)) | keywords, self._calls.room)
            if len(text) > self._calls.room:
                raise ToolError(f"the arguments of {name} are too large (code_mode.max_memory_mb).")
            arguments = json.loads(text, parse_constant=_refuse_constant)
        except (TypeError, ValueError, RecursionError) as error:
            return {"exception": TypeError(f"the arguments of {name}() must be JSON values: {error}")}
        self._calls.room -= len(text)
        self._unstarted[paused.call_id] = tool, arguments
        return {"future": ...}

    async def _sleep(self, paused: monty.FunctionSnapshot) -> monty.ExternalResult:
        seconds = max(0.0, float(paused.args[0]))
        self._slept += seconds
        if self._slept > self._config.max_seconds:
            raise ToolError(f"a script may sleep for {self._config.max_seconds:g} s (code_mode.max_seconds).")
        if not self._calls.is_catching_up:
            await asyncio.sleep(seconds)
        if paused.function_name == "time.sleep":
            return {"return_value": None}
        self._sleeps.add(paused.call_id)
        return {"future": ...}

    async def _next_result(self, pending: list[int]) -> dict[int, monty.ExternalSettledResult]:
        """Always the oldest call's, so that the script's course does not depend on which is quicker."""
        for id in sorted(self._unstarted.keys() & pending):
            tool, arguments = self._unstarted.pop(id)
            self._started[id] = tool, self._calls.start(tool, arguments)
        oldest = min(pending)
        if oldest in self._sleeps:
            return {oldest: {"return_value": None}}
        tool, task = self._started[oldest]
        call = await asyncio.shield(task)
        if call["status"] != "ok":
            kind = PermissionError if call["status"] in REFUSED else RuntimeError
            return {oldest: {"exception": kind(f"{tool.name}: {call['text'].removeprefix('tool error: ')}")}}
        if tool.name not in self._schemas:
            self._schemas[tool.name] = result_schema(tool)
        return {oldest: {"return_value": parse_result(call["text"], self._schemas[tool.name])}}

    def _print(self, stream: str, text: str) -> None:
        # Two more than the limit, so that `output` sees that it was passed, and not by a line break alone.
        self._output += text[: max(0, self._config.max_output_chars + 2 - len(self._output))]

    def _keep_value(self, done: monty.MontyComplete) -> None:
        value = done.output
        if value is None:
            return
        try:
            text = value if isinstance(value, str) else json_start(value, self._config.max_output_chars)
        except (TypeError, ValueError, RecursionError):
            short = reprlib.Repr()
            short.maxlevel, short.maxdict, short.maxlist, short.maxstring = 3, 100, 100, 200
            text = short.repr(value)
        self._print("stdout", text)


def _function(name: str) -> Callable[[], None]:
    """Monty keeps only its name, and pauses at each call."""

    def function() -> None: ...

    function.__name__ = function.__qualname__ = name
    return function


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not one")
