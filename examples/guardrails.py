"""A second agent screens each question, and a rule screens each answer."""

from minimal_agent import Agent, Blocked, Guardrail

screener = Agent("openai:gpt-6-luna", prompt="Is this about gardening?")


class GardenRules(Guardrail):
    async def check_input(self, text: str) -> None:
        verdict = await screener.ask(text, output=bool)
        if not verdict.output:
            raise Blocked("I only talk about gardens.")

    async def check_output(self, text: str) -> None:
        if "arsenic" in text.lower():
            raise Blocked("Please ask at a garden centre.")


agent = Agent("openai:gpt-6-luna", middleware=[GardenRules()])
for question in ("Do my taxes.", "How do I stop slugs?", "When do I prune roses?"):
    try:
        print(agent.ask_sync(question).text)
    except Blocked as reason:
        print(reason)
