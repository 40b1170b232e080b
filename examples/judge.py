"""A writer revises until a judge is content, three times at most."""

from pydantic import BaseModel

from minimal_agent import Agent


class Verdict(BaseModel):
    good: bool
    advice: str


writer = Agent("openai:gpt-6-luna", prompt="You write headlines.")
judge = Agent("openai:gpt-6-luna", prompt="Judge this headline.")
draft = writer.ask_sync("The town's bridge has reopened.")
for _ in range(3):
    verdict = judge.ask_sync(draft.text, output=Verdict).output
    if verdict.good:
        break
    draft = writer.ask_sync(verdict.advice, session=draft.session_id)
print(draft.text)
