from click.testing import CliRunner

from minimal_agent import Agent
from minimal_agent.cli import main
from minimal_agent.llm import TextPart
from minimal_agent_plugins._shared.attached import attachment


async def test_an_attached_file_is_only_named_without_full(scripted, workspace):
    scripted.add("Done.")
    message = [TextPart(text="Explain @a.py"), attachment("a.py", "import this\n" * 500)]
    result = await Agent(scripted.llm(), workspace_root=workspace).ask(message)
    words = ["sessions", "show", result.session_id]
    brief = CliRunner().invoke(main, words).stdout
    assert "user: Explain @a.py [attached a.py, 500 line(s)]" in brief and "import this" not in brief
    assert CliRunner().invoke(main, [*words, "--full"]).stdout.count("import this") == 500
