"""The tool."""

from pydantic import BaseModel, Field, PositiveFloat

from minimal_agent import BaseTool, ToolContext
from minimal_agent.session import Question, Questions
from minimal_agent.tools import ToolError, ToolInput


class AskUserConfig(BaseModel, defer_build=True):
    timeout: PositiveFloat | None = None
    """Seconds to wait for an answer. By default it waits."""


class AskUserInput(ToolInput):
    """Ask the user something that only they can decide, and wait for the answer."""

    question: str = Field(min_length=1, max_length=4000)
    choices: list[str] | None = Field(None, max_length=10)


class AskUser(BaseTool[AskUserInput, str]):
    name = "ask_user"
    input_schema = AskUserInput
    is_read_only = is_from_user = True

    async def invoke(
        self, args: AskUserInput, ctx: ToolContext, *, questions: Questions, config: AskUserConfig
    ) -> str:
        choices = tuple(args.choices or ())
        answer = await questions.ask(
            Question(
                args.question, choices, timeout=config.timeout, other=True, tool_call_id=ctx.tool_call_id
            )
        )
        said = f"\n{answer.who.capitalize()} said: {answer.comment}" if answer.comment else ""
        if answer.text is None:
            advice = "Don't ask again: decide yourself, and say what you assumed."
            raise ToolError(f"{answer.reason}. {advice}{said}")
        return answer.text + said
