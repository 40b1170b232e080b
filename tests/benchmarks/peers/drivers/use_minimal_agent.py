"""Ours, and mini-agent-kit, which has the same API."""

from pathlib import Path

import scenarios as s
from pydantic import BaseModel

from minimal_agent import LLM, Agent, BaseTool, Context, Message, Role, SessionManager


class Factors(BaseModel):
    __doc__ = s.DESCRIPTION
    x: int
    y: int


def as_tool(function):
    class Multiply(BaseTool[Factors, str]):
        name = function.__name__
        input_schema = Factors

        async def invoke(self, args, ctx):
            return await function(args.x, args.y)

    return Multiply()


class Ours(s.Contender):
    def __init__(self, model, folder):
        options = {"session_manager": SessionManager(base_dir=Path(folder))} if folder else {}
        llm = {"base_url": s.URL, "api_key": s.KEY}
        if s.VARIANT == "kit":
            options["enable_skills"] = False  # the other peers have none to look for
        if s.VARIANT == "standard":
            # The window is one that the loop fits, as it does for the others.
            prices = {"input_usd_per_mtok": 1, "output_usd_per_mtok": 1, "context_window": 10_000_000}
            llm["settings"] = prices
            options |= {"plugins": ["standard"], "config": {"budget": {"daily_usd": 1_000_000}}}
        tools = list(map(as_tool, s.functions()))
        self.agent = Agent(
            LLM(model, **llm),
            tools,
            prompt=s.PROMPT,
            max_turns=s.MAX_STEPS,
            workspace_root=Path.cwd(),
            **options,
        )
        self.saving = folder is not None

    async def start(self, **options):
        context = (
            (await self.agent.create_session()).context if self.saving else Context(behavior_prompt=s.PROMPT)
        )
        context.add(Message(role=Role.USER, content=s.TASK))
        return self.agent.run(context, **options)

    async def close(self):
        if self.saving and s.VARIANT != "kit":
            from minimal_agent.audit import verify_session

            (session,) = self.agent.session_manager.base_dir.iterdir()
            report = verify_session(session)
            assert report.ok and report.verified > 20, report

    async def answer(self):
        return [message async for message in await self.start()][-1].content

    async def chunks(self):
        items = await self.start(stream=True)
        return sum([not isinstance(item, Message) and bool(item.text) async for item in items])


s.run(Ours)
