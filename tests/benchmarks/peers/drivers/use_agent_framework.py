import scenarios as s
from agent_framework import Agent
from agent_framework.openai import OpenAIChatCompletionClient


class AgentFramework(s.Contender):
    def __init__(self, model, folder):
        limits = {"max_iterations": s.MAX_STEPS}
        chat = OpenAIChatCompletionClient(
            model, api_key=s.KEY, base_url=s.URL, function_invocation_configuration=limits
        )
        self.agent = Agent(chat, s.PROMPT, tools=s.functions())

    async def answer(self):
        return (await self.agent.run(s.TASK)).text

    async def chunks(self):
        return sum([bool(each.text) async for each in self.agent.run(s.TASK, stream=True)])


s.run(AgentFramework)
