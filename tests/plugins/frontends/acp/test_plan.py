from minimal_agent.testing import call
from tests.plugins.frontends.acp.test_acp import Editor, connected, say, start


async def test_an_editor_gets_the_to_do_list_as_its_plan_and_all_of_a_batch_of_edits(model, workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    edits = [{"old_string": "one", "new_string": "1"}, {"old_string": "two", "new_string": "2"}]
    model.add(
        call("todo_write", todos=[{"content": "Mend", "status": "in_progress"}]),
        call("edit_file", file_path="a.txt", edits=edits),
        "Done.",
    )
    editor, later = Editor("no"), Editor()
    async with connected(editor, model) as agent:
        id = await start(agent, workspace)
        await say(agent, id, "Edit a.txt.")
    async with connected(later, model) as agent:
        await agent.load_session(cwd=str(workspace), session_id=id, mcp_servers=[])
    for each in (editor, later):
        [plan] = each.of("plan")
        assert [(entry.content, entry.status) for entry in plan.entries] == [("Mend", "in_progress")]
    assert "-one\n-two\n+1\n+2" in editor.asked[0][0].content[0].content.text
