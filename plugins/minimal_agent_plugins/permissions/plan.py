"""`present_plan`: the way out of plan mode."""

from collections.abc import Sequence

from attrs import define, field
from pydantic import Field

from minimal_agent import BaseTool, ToolContext
from minimal_agent.session import Question
from minimal_agent.tools import AnyTool, ToolError, ToolInput, ToolSource

from .modes import FOR_THE_MODEL, Modes, ToldMode

_LABELS = {
    "yes": "go ahead, and ask before changes",
    "auto": "go ahead, with edits and sandboxed commands unasked",
    "no": "keep planning",
}


class PresentPlanInput(ToolInput):
    """In plan mode, show the user your plan and wait for their approval."""

    plan: str = Field(min_length=1, max_length=50_000)


class PresentPlan(BaseTool[PresentPlanInput, str]):
    name = "present_plan"
    input_schema = PresentPlanInput
    is_read_only = is_from_user = True

    async def invoke(self, args: PresentPlanInput, ctx: ToolContext, *, modes: Modes, told: ToldMode) -> str:
        session = ctx.session
        if modes.current != "plan":
            return f"No plan is waiting for approval. {FOR_THE_MODEL[modes.current]}"
        if session.agent_id or not session.questions.attached or "ask" not in modes.available:
            raise ToolError("No plan can be approved here. Give it as your reply.")
        choices = [each for each in _LABELS if each != "auto" or "auto" in modes.available]
        question = Question(
            f"{args.plan}\n\nGo ahead with this plan?",
            tuple(choices),
            other=True,
            tool_call_id=ctx.tool_call_id,
            labels={each: _LABELS[each] for each in choices},
        )
        answer = await session.questions.ask(question)
        # Free text is accepted, so the start of a choice is not taken for it.
        choice = "yes" if (answer.text or "").strip().lower() == "y" else answer.text
        words = " ".join(filter(None, [None if choice in choices else choice, answer.comment]))
        said = f" {answer.who.capitalize()} said: {words}" if words else ""
        if choice == "no" or choice not in choices:
            return f"The plan is not approved, so change nothing yet.{said or ' Ask what should differ.'}"
        await modes.set("auto" if choice == "auto" else "ask")
        told.record(mode=modes.current)
        return f"The plan is approved. {FOR_THE_MODEL[modes.current]}{said}"


@define(eq=False)
class PlanTools(ToolSource):
    """Once it is offered it stays, since each change of the tools costs the provider's cache."""

    lifetime = "session"

    _told: ToldMode
    _tools: Sequence[AnyTool] = field(init=False, default=())

    def tools(self, agent: object) -> Sequence[AnyTool]:
        if not self._told.has_planned:
            return ()
        self._tools = self._tools or (PresentPlan(),)
        return self._tools
