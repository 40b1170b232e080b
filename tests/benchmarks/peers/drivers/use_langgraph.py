from contextlib import AsyncExitStack

import scenarios as s
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


class LangGraph(s.Contender):
    def __init__(self, model, folder):
        self.chat = ChatOpenAI(model=model, base_url=s.URL, api_key=s.KEY, stream_usage=True)
        self.folder, self.stack = folder, AsyncExitStack()
        self.config = {"recursion_limit": s.MAX_STEPS, "configurable": {"thread_id": "only"}}

    async def open(self):
        saver = None
        if self.folder:
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            saver = await self.stack.enter_async_context(
                AsyncSqliteSaver.from_conn_string(f"{self.folder}/graph.db")
            )
        self.graph = create_agent(self.chat, s.functions(), system_prompt=s.PROMPT, checkpointer=saver)
        return self

    async def close(self):
        await self.stack.aclose()

    async def answer(self):
        state = await self.graph.ainvoke({"messages": [("user", s.TASK)]}, self.config)
        return state["messages"][-1].content

    async def chunks(self):
        pairs = self.graph.astream({"messages": [("user", s.TASK)]}, self.config, stream_mode="messages")
        return sum([bool(chunk.content) async for chunk, _ in pairs])


s.run(LangGraph)
