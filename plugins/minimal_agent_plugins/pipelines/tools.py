"""Pipelines as the model's tools."""

from hashlib import sha256
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field

from minimal_agent import BaseTool, Inject, MinimalAgentError, SessionHaltedError, ToolContext, tool
from minimal_agent.llm import LLMTool
from minimal_agent.tools import ToolError

from .launch import Launcher

if TYPE_CHECKING:
    from .format import Pipeline


def tool_name(pipeline: str) -> str:
    return f"pipeline_{pipeline}"


class SavedInput(BaseModel, extra="forbid", defer_build=True):
    input: dict[str, Any] = Field(default_factory=dict)
    background: bool = Field(False, description="Return at once. The result comes as a message")


class InlineInput(SavedInput):
    """Run a pipeline of your own: YAML with a list of `steps`. Each step is one of
    `transform: EXPR`; `tool: NAME, args`; `agent: TASK, schema?, tools?`; `call: PIPELINE, input?`;
    `match: EXPR, cases: {VALUE: STEPS}, default?`; `for_each: EXPR, steps`; `fold: EXPR, initial, steps`;
    `parallel: {NAME: STEPS}`. Any may have a `name`, and `on_error: abort|continue|retry N`.
    Expressions and "{{ }}" are Jinja, and see input, result, earlier names, item, index and total.
    """

    yaml: str = Field(min_length=1)


class RunPipeline(BaseTool[Any, str]):
    # Running one changes nothing by itself: each of its steps passes the guards.
    category = "delegation"
    is_resumable = True

    def __init__(self, saved: "Pipeline | None" = None) -> None:
        self._saved = saved
        self.name = tool_name(saved.name) if saved else "run_pipeline"
        self.input_schema = SavedInput if saved else InlineInput

    def as_llm_tool(self) -> LLMTool:
        plain = super().as_llm_tool()
        if not (saved := self._saved):
            return plain
        fields = plain.parameters["properties"] | {"input": {"type": "object"} | saved.input}
        return LLMTool(
            name=self.name,
            description=saved.description[:1000] or f"Run the pipeline {saved.name}.",
            parameters={"type": "object", "properties": fields},
        )

    async def invoke(self, args: Any, ctx: ToolContext, *, launcher: Launcher) -> str:
        from .runner import execute

        try:
            which = {"name": self._saved.name} if self._saved else {"text": args.yaml}
            plan = await launcher.plan(args.input, **which)
            plan["admitted"] = True
            if not args.background:
                return await execute(plan, ctx)
            id = f"p-{sha256(str(ctx.tool_call_id).encode()).hexdigest()[:8]}"
            await launcher.start(id, plan, "agent", ctx.permission_callback)
        except SessionHaltedError:
            raise
        except MinimalAgentError as error:
            raise ToolError(str(error)) from error
        return f"Started as {id}. Its result will come as a message, so don't wait for it."


@tool(idempotent=True, category="delegation")
async def cancel_pipeline(id: str, *, launcher: Inject[Launcher]) -> str:
    """Stop a pipeline that runs in the background."""
    if not await launcher.cancel(id):
        raise ToolError(f"no pipeline {id!r} is running.")
    return "Cancelled."
