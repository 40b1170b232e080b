import agents
import scenarios as s
from openai import AsyncOpenAI


class OpenAIAgents(s.Contender):
    def __init__(self, model, folder):
        chat = agents.OpenAIChatCompletionsModel(model, AsyncOpenAI(base_url=s.URL, api_key=s.KEY))
        tools = list(map(agents.function_tool, s.functions()))
        self.agent = agents.Agent("peer", instructions=s.PROMPT, model=chat, tools=tools)
        self.session = agents.SQLiteSession("only", f"{folder}/agents.db") if folder else None

    async def answer(self):
        result = await agents.Runner.run(self.agent, s.TASK, max_turns=s.MAX_STEPS, session=self.session)
        return result.final_output

    async def chunks(self):
        events = agents.Runner.run_streamed(self.agent, s.TASK).stream_events()
        raw = [each.data async for each in events if each.type == "raw_response_event"]
        return sum(each.type == "response.output_text.delta" and bool(each.delta) for each in raw)


agents.set_tracing_disabled(True)
s.run(OpenAIAgents)
