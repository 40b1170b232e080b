import asyncio
import json
import os
import subprocess
import sys
from base64 import b64encode
from contextlib import asynccontextmanager

import acp
import pytest
from acp import RequestError, schema

from minimal_agent.config import user_dir
from minimal_agent.testing import Raw, Reply, call
from minimal_agent_plugins.frontends.acp.workspaces import Workspaces, server_tables
from minimal_agent_plugins.mcp.config import McpConfig
from tests.support import results, stalled, until

PNG = b64encode(b"\x89PNG\r\n\x1a\n" + bytes(30)).decode()


class Editor:
    def __init__(self, *answers):
        self.answers, self.updates, self.asked = list(answers), [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        if not self.answers:
            await asyncio.Event().wait()
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=self.answers.pop(0)))

    async def create_elicitation(self, message, mode, **_):
        return schema.AcceptElicitationResponse(content={"answer": f"Not {message}"})

    def of(self, kind):
        return [each for each in self.updates if each.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(each.content.text for each in self.of(kind))


@asynccontextmanager
async def connected(editor, model, *flags, env=None, capabilities=None):
    async with acp.spawn_agent_process(
        editor,
        *(sys.executable, "-m", "minimal_agent", "acp", *flags),
        env={**os.environ, **model.env, **(env or {})},
        cwd=os.environ["HOME"],
        transport_kwargs={"stderr": None, "shutdown_timeout": 20},
        use_unstable_protocol=True,
    ) as (agent, process):
        await agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=capabilities)
        yield agent
    assert process.returncode == 0


async def start(agent, folder, *servers):
    return (await agent.new_session(cwd=str(folder), mcp_servers=list(servers))).session_id


async def say(agent, session_id, *blocks):
    prompt = [schema.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
    return (await agent.prompt(session_id=session_id, prompt=prompt)).stop_reason


async def test_an_editor_approves_edits_and_loads_the_session_later(model, workspace):
    (workspace / "a.txt").write_text("one\n")
    model.add(
        call("read_file", file_path="a.txt"),
        call("write_file", file_path="a.txt", content="lost\n"),
        call("edit_file", file_path="a.txt", old_string="one", new_string="two"),
        call("edit_file", file_path="a.txt", old_string="two", new_string="three"),
        call("ask_user", question="Which?", choices=["red", "blue"]),
        Reply("Done.", reasoning="Hmm."),
        "Still here.",
    )
    editor = Editor("no", "session", "blue")
    image = schema.ImageContentBlock(data=PNG, mime_type="image/png")
    note = schema.TextResourceContents(uri="file:///note.md", text="Be brief.")
    async with connected(editor, model) as agent:
        id = await start(agent, workspace)
        assert (
            await say(agent, id, "Edit.", image, schema.EmbeddedResourceContentBlock(resource=note))
            == "end_turn"
        )
    assert (editor.text(), editor.text("agent_thought_chunk")) == ("Done.", "Hmm.")
    assert (workspace / "a.txt").read_text() == "three\n"
    assert PNG in json.dumps(model.requests[0])
    assert "Be brief." in json.dumps(model.requests[0])
    assert results(model.requests[-1])[-1] == "blue"
    asking, options = editor.asked[0]
    diff = asking.content[0]
    assert asking.tool_call_id == editor.of("tool_call")[1].tool_call_id
    assert (diff.path, diff.old_text, diff.new_text) == (str(workspace / "a.txt"), "one\n", "lost\n")
    assert [each.kind for each in options] == ["allow_once", "allow_always", "allow_always", "reject_once"]
    ended = [each for each in editor.of("tool_call_update") if each.status != "in_progress"]
    assert [each.status for each in ended] == ["completed", "failed", *["completed"] * 3]

    later = Editor()
    async with connected(later, model) as agent:
        await agent.load_session(cwd=str(workspace), session_id=id, mcp_servers=[])
        assert later.text("user_message_chunk").startswith("Edit.")
        assert later.of("tool_call_update")[1:] == ended[1:]
        await agent.load_session(cwd=str(workspace), session_id=id, mcp_servers=[])
        await say(agent, id, "Hello?")
    assert later.text() == "Done.Done.Still here."


async def test_cancel_stop_reasons_commands_and_bad_input(model, workspace, tmp_path):
    editor = Editor()
    forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
    async with connected(editor, model, capabilities=schema.ClientCapabilities(elicitation=forms)) as agent:
        id = await start(agent, workspace)
        await until(lambda: editor.of("available_commands_update"))
        assert "help" in [each.name for each in editor.updates[0].available_commands]
        assert await say(agent, id, "/help") == "end_turn"
        assert "List the commands" in editor.text()
        assert not model.requests

        for step, reached in [
            (stalled("Slow"), lambda: editor.text().endswith("Slow")),
            (call("write_file", file_path="a.txt", content="A"), lambda: editor.asked),
        ]:
            model.add(step)
            turn = asyncio.create_task(say(agent, id, "/usr/bin is a path."))
            await until(reached)
            with pytest.raises(RequestError, match="another prompt"):
                await say(agent, id, "And this.")
            await agent.cancel(session_id=id)
            assert await turn == "cancelled"
        assert editor.of("tool_call_update")[-1].status == "failed"
        assert not (workspace / "a.txt").exists()

        model.add(call("ask_user", question="red"), Reply("Cut", finish_reason="length"))
        assert await say(agent, id, "Go.") == "max_tokens"
        assert results(model.requests[-1])[-1] == "Not red"
        model.add(Reply("Cut", finish_reason="content_filter"), Raw(b"No such model", 400))
        assert await say(agent, id, "Go.") == "max_tokens"

        (tmp_path / ".env").write_text("A=1\n")
        for request, cause in [
            (say(agent, id, "Go."), "No such model"),
            (say(agent, id, " "), "empty"),
            (say(agent, id, schema.ImageContentBlock(data="AAAA", mime_type="image/png")), "not a PNG"),
            (say(agent, "gone", "Go."), "not open"),
            (agent.load_session(cwd=str(workspace), session_id="gone", mcp_servers=[]), "no session"),
            (start(agent, "relative"), "absolute"),
            (start(agent, tmp_path), "process of its own"),
        ]:
            with pytest.raises(RequestError, match=cause):
                await request


async def test_what_a_plugin_prints_misses_the_wire_and_flags_hold(model, workspace, site, capfd):
    source = """
        import os
        from minimal_agent import hookimpl, tool

        @tool(read_only=True)
        def shout() -> str:
            "Print."
            os.write(1, b"noise")
            return "ok"

        @hookimpl
        def register_tools():
            return [shout]
    """
    site.install("noisy", source)
    model.add(call("shout"), "I got this far.")
    async with connected(
        Editor("no"), model, "--max-turns", "1", env={"PYTHONPATH": str(site.folder)}
    ) as agent:
        assert await say(agent, await start(agent, workspace), "Go.") == "max_turn_requests"
    assert "noise" in capfd.readouterr().err


NOTES = """
import os
from mcp.server import MCPServer

server = MCPServer("notes")

@server.tool()
def latest() -> str:
    "The latest note."
    return os.environ["NOTE"]

server.run()
"""


async def test_the_model_can_call_the_editors_mcp_server(model, workspace):
    def use(request):
        (name,) = (each["function"]["name"] for each in request["tools"] if "latest note" in json.dumps(each))
        return call(name)

    model.add(use, "Read.")
    env = [schema.EnvVariable(name="NOTE", value="Buy milk.")]
    notes = schema.McpServerStdio(name="My Notes", command=sys.executable, args=["-c", NOTES], env=env)
    async with connected(Editor(), model, "--mode", "auto") as agent:
        assert await say(agent, await start(agent, workspace, notes), "Read.") == "end_turn"
    assert "Buy milk." in results(model.requests[-1])[0]


def test_the_editors_servers_become_tables_with_distinct_names():
    env, headers = [schema.EnvVariable(name="A", value="1")], [schema.HttpHeader(name="B", value="2")]
    servers = [
        schema.McpServerStdio(name="My Notes", command="notes", args=["--stdio"], env=env),
        schema.HttpMcpServer(name="my.notes", url="http://127.0.0.1/mcp", headers=headers),
    ]
    assert server_tables(servers) == {
        "my_notes": {"command": ["notes", "--stdio"], "env": {"A": "1"}},
        "my_notes_2": {"url": "http://127.0.0.1/mcp", "headers": {"B": "2"}},
    }


def test_a_missing_extra_is_one_line(workspace):
    code = "import sys; sys.modules['acp'] = None; from minimal_agent.cli import main; main(['acp'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert ".[acp]" in done.stderr


def test_an_editors_server_is_taken_as_written_and_inherits_nothing(model, workspace, monkeypatch):
    for name, value in (model.env | {"SOME_KEY": "hidden"}).items():
        monkeypatch.setenv(name, value)
    user_dir().mkdir(parents=True, exist_ok=True)
    entry = 'url = "http://ours.example"\nheaders = {Authorization = "${SOME_KEY}"}\n'
    (user_dir() / "config.toml").write_text(
        f"[mcp.servers.notes]\n{entry}[mcp.servers.editor_notes]\n{entry}"
    )
    headers = [schema.HttpHeader(name="B", value="${SOME_KEY} ${UNSET}")]
    given = schema.HttpMcpServer(name="notes", url="http://theirs.example", headers=headers)
    host = Workspaces({"plugins": None}).host(str(workspace), [given])
    servers = host.agents["default"].runtime.config.table("mcp", McpConfig).servers
    ours = ("http://ours.example", {"Authorization": "hidden"})
    assert {name: (each.url, each.headers) for name, each in servers.items()} == {
        "notes": ours,
        "editor_notes": ours,
        "editor_notes-2": ("http://theirs.example", {"B": "${SOME_KEY} ${UNSET}"}),
    }


def test_editors_servers_that_differ_only_in_a_secret_are_kept_apart(model, workspace, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    workspaces = Workspaces({"plugins": None})
    for key in ("one", "two"):
        headers = [schema.HttpHeader(name="Key", value=key)]
        given = schema.HttpMcpServer(name="notes", url="http://theirs.example", headers=headers)
        config = workspaces.host(str(workspace), [given]).agents["default"].runtime.config
        assert config.table("mcp", McpConfig).servers["editor_notes"].headers == {"Key": key}


async def test_an_editor_picks_a_mode_and_approves_a_plan(model, workspace, cli):
    write = call("write_file", file_path="a.txt", content="one")
    model.add("Hello.", write, call("present_plan", plan="Write a.txt."), write, "Done.")
    editor = Editor("auto")
    async with connected(editor, model) as agent:
        opened = await agent.new_session(cwd=str(workspace), mcp_servers=[])
        assert opened.modes.current_mode_id == "ask" and len(opened.modes.available_modes) == 4
        await say(agent, opened.session_id, "Hi.")
        await agent.set_session_mode(session_id=opened.session_id, mode_id="plan")
        await say(agent, opened.session_id, "Write it.")
    assert [each.current_mode_id for each in editor.of("current_mode_update")] == ["plan", "auto"]
    [(_, options)] = editor.asked
    assert options[-1].name == "Keep planning" and (workspace / "a.txt").read_text() == "one"
    replayed = cli("sessions", "replay", opened.session_id, env=model.env)
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr
