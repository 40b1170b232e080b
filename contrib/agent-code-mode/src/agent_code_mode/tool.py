"""The `run_script` tool, and how the model is shown it."""

import secrets
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import datetime
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Self

from pydantic import BaseModel, Field

from minimal_agent import BaseTool, Role, ToolContext
from minimal_agent.llm import LLMTool, ToolCall
from minimal_agent.tools import AnyTool, Catalog, ToolError, ToolPresenter

from .calls import Calls
from .config import CodeModeConfig
from .journal import Journal
from .stubs import functions_of, stub

_drew_on_external: ContextVar[bool] = ContextVar("drew_on_external", default=False)


class ScriptInput(BaseModel, extra="forbid"):
    """Run a Python script that calls tools. You see only what it prints and its last expression, so filter
    and sum up in the script. Await each call at the top level; `asyncio.gather(*calls)`, with no keywords,
    runs many at once. A failed call raises RuntimeError, and a refused one PermissionError.
    It is a subset of Python, with asyncio, json, re, math, decimal and datetime, and no files or network.
    Decimals and dates come as strings. Nothing is kept between scripts.
    """

    code: str = Field(min_length=1, max_length=200_000)


class RunScript(BaseTool[ScriptInput, str]):
    name = "run_script"
    input_schema = ScriptInput
    # A script changes nothing by itself: each of its calls passes the guards.
    category = "delegation"
    is_resumable = True

    def __init__(self, config: CodeModeConfig) -> None:
        self._config = config
        self._stubs = ""

    @property
    def is_external(self) -> bool:  # type: ignore[override]
        """Of the call that this task has just run, which is when the guards that fence a result ask."""
        return _drew_on_external.get()

    def with_stubs(self, name: str, stubs: str) -> Self:
        made = type(self)(self._config)
        # The catalog notes on a tool whose it is, which stays true, and its schema, which does not.
        vars(made).update({key: value for key, value in vars(self).items() if not isinstance(value, LLMTool)})
        made.name, made._stubs = name, stubs
        return made

    def as_llm_tool(self) -> LLMTool:
        plain = super().as_llm_tool()
        text = f"{plain.description} At most {self._config.max_calls} calls, of these:\n\n{self._stubs}"
        return plain.model_copy(update={"description": text.strip()})

    async def invoke(self, args: ScriptInput, ctx: ToolContext, *, catalog: Catalog, journal: Journal) -> str:
        from .script import Script  # Monty is loaded by the first script

        _drew_on_external.set(False)
        key = _key(args.code, ctx)
        if key not in journal.scripts:
            journal.record(
                script=key, began=datetime.now().astimezone().isoformat(), seed=secrets.randbits(48)
            )
        functions = functions_of(catalog.by_name.values())
        calls = Calls(key, {tool.name: tool for tool in functions.values()}, ctx, self._config)
        script = Script(functions, calls, self._config)
        try:
            if journal.scripts[key].is_foreign:
                raise ToolError(
                    "the script began in another workspace, or its record is damaged, so it was ended."
                )
            calls.refuse_if_cut_short()
            try:
                await script.run(args.code, journal.scripts[key])
            except ToolError:
                await calls.drain()
                raise
            await calls.drain()
        except ToolError as error:
            parts = [str(error), script.output and f"Its output:\n{script.output}", *calls.notes]
            raise type(error)("\n".join(filter(None, parts))) from None
        finally:
            _drew_on_external.set(calls.is_external)
            await calls.aclose()
        return "\n".join([*calls.notes, script.output or "(no output)"])


def _key(code: str, ctx: ToolContext) -> str:
    """A call's id is not enough: a provider may use it again once a compaction has dropped it."""
    session = ctx.session
    reply = next((each for each in reversed(session.transcript) if each.role is Role.ASSISTANT), None)
    line = session.history.line_of(reply) if reply else None
    return f"{line} {ctx.tool_call_id or secrets.token_hex(8)} {sha256(ascii(code).encode()).hexdigest()[:8]}"


class Presenter(ToolPresenter):
    """Shows tools as stubs in the description of `run_script`."""

    lifetime = "session"

    def __init__(self, config: CodeModeConfig) -> None:
        self._direct = config.direct
        self._visible: list[AnyTool] = []
        self._shown: list[AnyTool] | None = None

    def present(self, catalog: Catalog) -> Sequence[AnyTool] | None:
        if catalog.visible != self._visible:
            self._visible, self._shown = catalog.visible, self._choose(catalog)
        return self._shown

    def redirect(self, call: ToolCall, catalog: Catalog) -> ToolCall:
        return call

    def _choose(self, catalog: Catalog) -> list[AnyTool] | None:
        runner = next((tool for tool in catalog.visible if isinstance(tool, RunScript)), None)
        if runner is None:
            return None
        others = {tool.name: tool for tool in catalog.visible if tool is not runner}
        stubs = []
        for name, tool in functions_of(catalog.by_name.values()).items():
            if tool.name in others:
                is_direct = any(
                    fnmatchcase(tool.name, each) or each == tool.category for each in self._direct
                )
                stubs.append(stub(name, tool, is_offered=is_direct))
                if not is_direct:
                    del others[tool.name]
        return [*others.values(), runner.with_stubs(runner.name, "\n".join(stubs))]
