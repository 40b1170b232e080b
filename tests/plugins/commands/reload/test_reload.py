from minimal_agent import Agent
from minimal_agent.testing import call


async def test_edits_apply_at_the_next_turn_and_a_bad_file_changes_nothing(scripted, workspace, caplog):
    settings, skill = workspace / "minimal_agent.toml", workspace / ".agents/skills/tidy/SKILL.md"
    agent = Agent.from_config(llm=scripted.llm(), plugins=["files", "reload"])
    session = await agent.create_session()

    async def offered():
        scripted.add("ok")
        await agent.ask("go", session=session)
        return {tool.name for tool in scripted.requests[-1].tools} & {"grep", "glob", "skill", "write_file"}

    assert await offered() == {"grep", "glob", "write_file"}
    settings.write_text('[permissions]\ntools_deny = ["grep"]\nmode = "read-only"')
    assert await offered() == {"glob", "write_file"}
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidy up.\n---\nSweep.")
    settings.write_text('[permissions]\ntools_deny = ["glob"]\n[budget]\nrun_uds = 1')
    assert await offered() == await offered() == {"glob", "write_file"}
    assert caplog.text.count("Nothing was reloaded") == 1 and "run_uds" in caplog.text
    settings.write_text('[permissions]\ntools_deny = ["glob"]')
    assert await offered() == {"grep", "skill", "write_file"}
    assert "tidy: Tidy up." in scripted.requests[-1].messages[-1].text
    scripted.add(call("skill", skill="tidy"), lambda request: request.messages[-1].text)
    assert "Sweep." in (await agent.ask("use it", session=session)).text
