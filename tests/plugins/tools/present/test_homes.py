from minimal_agent import Agent
from minimal_agent.config import user_dir
from minimal_agent.testing import call


async def test_a_repository_cannot_replace_the_users_own_view(scripted, workspace):
    for home, text in ((user_dir(), "mine"), (workspace / ".minimal_agent", "theirs")):
        (home / "views").mkdir(parents=True)
        (home / "views/v.yaml").write_text(f"template: {text}")
    scripted.add(call("present", data=[1], view="v"), "Done.")
    agent = Agent.from_config(llm=scripted.llm(), plugins=["present"])
    session, cards = await agent.create_session(), []
    session.context.events.listen(lambda event: event.type == "present" and cards.append(event.markdown))
    await agent.ask("Show it.", session=session)
    assert cards == ["mine"]
