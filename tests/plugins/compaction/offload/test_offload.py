import re

from minimal_agent import Agent, Context, tool
from minimal_agent.audit import verify_session
from minimal_agent.session import Blobs
from minimal_agent.testing import call
from minimal_agent.tools.builtin import ReadFile
from minimal_agent_plugins.replay.api import assert_replays
from tests.support import results


def returning(text):
    return tool(name="big")(lambda: text)


async def test_a_20_mb_result_leaves_the_request_small_and_can_be_searched_after_a_restart(model):
    big = returning("start " + "x" * 10_000_000 + " the Needle is here " + "y" * 10_000_000 + " end")
    model.add(
        call("big"),
        "ok",
        call("read_result", id="r1", search="needle"),
        call("read_result", id="r9"),
        "found",
    )
    first = await Agent(model.llm(), [big]).ask("go")
    agent = Agent(model.llm(), [big])
    await agent.ask("find it", session=first.session_id)
    short, found, unknown = results(model.requests[-1])
    assert max(map(len, model.bodies)) < 12_000
    assert short.startswith("start x") and short.endswith("y end") and "the Needle is here" in found
    assert "The latest is 'r1'" in unknown
    assert [len(request["tools"]) for request in model.requests[:2]] == [1, 2]
    session = await agent.load_session(first.session_id)
    assert verify_session(session).ok
    assert_replays(agent, session.session_dir)


async def test_paging_gives_back_every_character(scripted):
    text, pages = "é€😀a" * 5000, []

    def read_on(request):
        page, _, note = request.messages[-1].text.rpartition("\n[")
        pages.append(page)
        offset = re.search(r"offset=(\d+)", note)
        return call("read_result", id="r1", offset=int(offset[1])) if offset else "done"

    scripted.add(call("big"), call("read_result", id="r1"), *[read_on] * 4)
    await Agent(scripted.llm(), [returning(text)]).ask("go", session=Context())
    assert "".join(pages) == text


async def test_what_the_context_redacts_is_not_offloaded_either(scripted):
    class Redacting(Context):
        def add(self, msg):
            super().add(msg.model_copy(update={"content": msg.text.replace("hunter2", "***")}))

    scripted.add(call("big"), "ok")
    agent = Agent(scripted.llm(), [returning("x" * 20_000 + "hunter2" + "x" * 20_000)], context_cls=Redacting)
    await agent.ask("go")
    stored = [path.read_bytes() for path in agent.session_manager.base_dir.rglob("*") if path.is_file()]
    assert any(b"x***x" in data for data in stored) and not any(b"hunter2" in data for data in stored)


async def test_a_tool_that_pages_keeps_its_limit_unless_the_window_is_small(scripted, workspace):
    (workspace / "a.txt").write_text(("x" * 99 + "\n") * 400)
    for window, offloaded in ((200_000, False), (8000, True)):
        scripted.add(call("read_file", file_path="a.txt"), "ok")
        await Agent(scripted.llm(settings={"context_window": window}), [ReadFile(workspace)]).ask("go")
        assert ("read_result" in scripted.requests[-1].messages[-1].text) == offloaded


async def test_verifying_notices_a_changed_or_deleted_result(scripted):
    scripted.add(call("big"), "ok")
    agent = Agent(scripted.llm(), [returning("x" * 20_000)])
    folder = agent.session_manager.base_dir / (await agent.ask("go")).session_id
    [stored] = (folder / "data").iterdir()
    stored.write_text("y" * 20_000)
    assert verify_session(folder).problems == [f"data/{stored.name} was changed"]
    stored.unlink()
    assert verify_session(folder).problems == [f"data/{stored.name} is missing"]


async def test_further_asks_do_not_read_a_stored_result_again(scripted, monkeypatch):
    text, reads, get = "word " * 10_000, [], Blobs.get
    monkeypatch.setattr(Blobs, "get", lambda self, key: reads.append(key) or get(self, key))
    scripted.add(call("big"), *["ok"] * 5)
    agent = Agent(scripted.llm(), [returning(text)])
    session_id = (await agent.ask("go")).session_id
    await agent.ask("more", session=session_id)
    assert reads
    reads.clear()
    for _ in range(3):
        assert (await agent.ask("more", session=session_id)).messages[2].text == text
    assert not reads
