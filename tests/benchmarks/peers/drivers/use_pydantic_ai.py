import scenarios as s
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


class PydanticAI(s.Contender):
    def __init__(self, model, folder):
        chat = OpenAIChatModel(model, provider=OpenAIProvider(base_url=s.URL, api_key=s.KEY))
        self.agent = Agent(chat, name="peer", instructions=s.PROMPT, tools=s.functions())

    async def answer(self):
        return (await self.agent.run(s.TASK, usage_limits=UsageLimits(request_limit=s.MAX_STEPS))).output

    async def chunks(self):
        async with self.agent.run_stream(s.TASK) as reply:
            return sum([bool(text) async for text in reply.stream_text(delta=True, debounce_by=None)])


s.run(PydanticAI)
