import secrets

import scenarios as s
from agno.agent import Agent
from agno.models.openai import OpenAIChat


class Agno(s.Contender):
    def __init__(self, model, folder):
        saving = {}
        if folder:
            from agno.db.sqlite import SqliteDb

            # By default it saves only when the run ends.
            saving = {"db": SqliteDb(db_file=f"{folder}/agno.db"), "checkpoint": "tool-batch"}
        chat = OpenAIChat(id=model, base_url=s.URL, api_key=s.KEY)
        self.agent = Agent(model=chat, tools=s.functions(), instructions=s.PROMPT, telemetry=False, **saving)

    async def answer(self):
        return (await self.agent.arun(s.TASK, session_id=secrets.token_hex())).content

    async def chunks(self):
        events = self.agent.arun(s.TASK, session_id=secrets.token_hex(), stream=True)
        return sum([each.event == "RunContent" and bool(each.content) async for each in events])


s.run(Agno)
