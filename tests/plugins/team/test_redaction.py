from minimal_agent import Agent, Context
from minimal_agent.testing import call


async def test_what_the_askers_context_redacts_reaches_no_record(scripted, workspace):
    class Redacting(Context):
        def add(self, message):
            super().add(message.model_copy(update={"content": message.text.replace("sesame", "hidden")}))

    (workspace / "minimal_agent.toml").write_text("team.members = ['a', 'b']\n[agents.a]\n[agents.b]")
    scripted.add(call("delegate", agent="b", task="Look."), "sesame", "Done.")
    agent = Agent.from_config("a", llm=scripted.llm(), context_cls=Redacting)
    result = await agent.ask("Go.")
    folder = agent.session_manager.base_dir / result.session_id
    assert "hidden" in (folder / "journal.jsonl").read_text()
    assert [path for path in folder.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()] == []
