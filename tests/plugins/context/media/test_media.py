import json
from base64 import b64encode

import pytest

from minimal_agent import Agent, App, Context
from minimal_agent.audit import verify_session
from minimal_agent.testing import call
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.server.serving import chat, new_session, serving

PNG, PDF = b"\x89PNG\r\n\x1a\n" + bytes(range(256)), b"%PDF-1.4 sample"


def test_an_attached_image_is_stored_once_and_sent_whole_after_a_restart(cli, model, workspace):
    (workspace / "a.jpg").write_bytes(PNG)
    model.add("A picture.", "The same.")
    session_id = json.loads(cli("run", "Look", "--image", "a.jpg", "--json").stdout)["session_id"]
    cli("run", "Again", "--session", session_id)
    folder = workspace / ".minimal_agent/sessions" / session_id
    assert all(b"data:image/png;base64," + b64encode(PNG) in body for body in model.bodies)
    assert (
        b64encode(PNG)
        not in (folder / "messages.jsonl").read_bytes() + (folder / "journal.jsonl").read_bytes()
    )
    assert [path.read_bytes() for path in (folder / "data").iterdir()] == [PNG]
    assert verify_session(folder).ok
    (workspace / "b.png").write_text("not one")
    refused = cli("run", "Look", "--image", "b.png")
    assert refused.returncode == 2 and "is not a PNG" in refused.stderr


async def test_read_file_shows_a_pdf_and_the_session_replays(scripted, workspace):
    (workspace / "a.pdf").write_bytes(PDF)
    scripted.add(call("read_file", file_path="a.pdf"), "ok")
    agent = Agent(scripted.llm(), plugins=["files", "media"], workspace_root=workspace)
    session = await agent.create_session()
    await agent.ask("go", session=session)
    [part] = scripted.requests[1].messages[-1].content
    assert (part.file.filename, part.file.file_data) == (
        "a.pdf",
        f"data:application/pdf;base64,{b64encode(PDF).decode()}",
    )
    assert_replays(agent, session.session_dir)


@pytest.mark.parametrize(
    ("size", "answer", "said"),
    [(6, "yes", "It follows"), (6, "no", "said no"), (17, "yes", "limit of 16 MB")],
)
async def test_over_5_mb_asks(scripted, workspace, size, answer, said):
    (workspace / "big.png").write_bytes(PNG + bytes(size * 10**6))
    scripted.add(call("read_file", file_path="big.png"), "ok")
    context = Context(workspace_root=workspace)

    async def reply(question):
        return answer

    with context.scope.questions.attach(reply):
        await Agent(scripted.llm(), plugins=["files"]).ask("go", session=context)
    assert said in context.store.messages[2].text


async def test_a_served_image_has_a_url_that_needs_the_token(scripted, workspace):
    (workspace / "a.png").write_bytes(PNG)
    scripted.add(call("read_file", file_path="a.png"), "ok")
    agent = Agent(scripted.llm(), plugins=["files", "media"], workspace_root=workspace)
    async with serving(App(agents=agent)) as client:
        session = await new_session(client)
        await chat(client, session, "look")
        [stored] = workspace.glob(".minimal_agent/sessions/*/data/*")
        found = await client.get(url := f"{session}/media/{stored.name}")
        assert (found.content, found.headers["content-type"]) == (PNG, "image/png")
        assert (await client.get(f"{session}/media/{'0' * 32}")).status_code == 404
        del client.headers["authorization"]
        client.cookies.clear()
        assert (await client.get(url)).status_code == 401


@pytest.mark.parametrize(
    ("data", "step"),
    [
        (PNG, call("read_file", file_path="a")),
        (PDF, call("read_file", file_path="a")),
        (PNG, call("present", view="image", file="a")),
    ],
)
async def test_verifying_notices_deleted_media_and_a_fork_keeps_its_own(scripted, workspace, data, step):
    (workspace / "a").write_bytes(data)
    scripted.add(step, "ok")
    config = {"present": {"enabled": True}}
    agent = Agent(
        scripted.llm(), plugins=["files", "media", "present"], workspace_root=workspace, config=config
    )
    session = await agent.create_session()
    await agent.ask("look", session=session)
    fork = agent.session_manager.fork_session(session.view)
    assert verify_session(session).ok
    [stored] = (session.scope.directory / "data").iterdir()
    stored.unlink()
    assert verify_session(session).problems == [f"data/{stored.name} is missing"]
    assert verify_session(agent.session_manager.base_dir / fork).ok
