"""What the tests of the documented surface share."""

from pydantic import BaseModel, Field

from minimal_agent import Agent, BaseTool
from tests.support import drain


class WeighInput(BaseModel):
    """Weigh a parcel."""

    parcel: str = Field(description="The parcel's label")


class Weigh(BaseTool[WeighInput, int]):
    name = "weigh"
    input_schema = WeighInput

    async def invoke(self, args, ctx):
        return len(args.parcel)

    def render_result_for_assistant(self, out):
        return f"{out} kg"


class Guarded(Weigh):
    name = "guarded"

    def needs_permission(self, args):
        return True

    def permission_description(self, args):
        return f"open {args.parcel}"


class Delegate(Weigh):
    """Hands the parcel to another agent, in a child scope."""

    name = "delegate"

    def __init__(self, agent):
        self.agent = agent

    async def invoke(self, args, ctx):
        with ctx.session.spawn(
            spawned_by=self.name, task=args.parcel, tool_call_id=ctx.tool_call_id
        ) as scope:
            return await self.work(scope.new_context(behavior_prompt="You assist."), args.parcel)

    async def work(self, context, task):
        return (await drain(self.agent, context, task))[-1].content

    def render_result_for_assistant(self, out):
        return out


async def converse(model, *replies, tools=(), run=None, **options):
    """Play one run in a new session, and return the session."""
    model.add(*replies)
    agent = Agent(model.llm(), list(tools), **options)
    session = await agent.create_session()
    await drain(agent, session.context, "begin", **(run or {}))
    return session


def sent(model, index=-1):
    return [message["content"] for message in model.requests[index]["messages"]]


def offered(model, index=-1):
    return [each["function"]["name"] for each in model.requests[index].get("tools", ())]


def files(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }
