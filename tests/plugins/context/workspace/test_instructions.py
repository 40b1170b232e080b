from pathlib import Path

import pytest

from minimal_agent import Agent
from minimal_agent.testing import call
from minimal_agent.tools.builtin import ReadFile, WriteFile
from minimal_agent_plugins.replay.api import assert_replays
from tests.support import texts


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


async def told(scripted, folder, *calls, **options):
    """The text of each request of one turn."""
    scripted.add(*calls, "ok")
    agent = Agent(scripted.llm(), [ReadFile(), WriteFile()], prompt="Work.", workspace_root=folder, **options)
    session = await agent.create_session()
    await agent.ask("go", session=session, permission_callback=lambda *_: True)
    assert_replays(agent, session)
    return ["\n".join(texts(each.messages)) for each in scripted.requests]


async def test_the_users_own_comes_first_then_each_from_the_root_down(scripted, workspace, tmp_path):
    write(tmp_path, {"dotfiles/mine.md": "MINE"})
    (Path.home() / ".minimal_agent").mkdir(exist_ok=True)
    (Path.home() / ".minimal_agent/AGENTS.md").symlink_to(tmp_path / "dotfiles/mine.md")
    files = {"repo/AGENTS.md": "TOP", "repo/a/CLAUDE.md": "MIDDLE", "repo/a/pkg/AGENTS.md": "NEAR"}
    write(workspace, {**files, "repo/.git": "", "AGENTS.md": "BEYOND", "repo/b/AGENTS.md": "BESIDE"})
    first, last = await told(scripted, workspace / "repo/a/pkg", call("read_file", file_path="../CLAUDE.md"))
    places = [first.index(each) for each in ("MINE", "TOP", "MIDDLE", "NEAR")]
    assert places == sorted(places) and "BEYOND" not in last and "BESIDE" not in last
    assert "outside the workspace" in last


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"CLAUDE.md": "Two."}, "Two."),
        ({"AGENTS.md": "One.", "CLAUDE.md": "Two."}, "One."),
        ({"AGENTS.md": "One.", "CLAUDE.md": "@AGENTS.md\n"}, "One."),
        ({"AGENTS.md": "@CLAUDE.md", "CLAUDE.md": "Two."}, "Two."),
        ({"AGENTS.md": "\n", "CLAUDE.md": "\ufeffTwo.\r\n"}, "Two."),
        ({"CLAUDE.md": "@AGENTS.md\n"}, ""),
    ],
)
async def test_a_folder_gives_one_file(scripted, workspace, files, expected):
    write(workspace, files)
    (text,) = await told(scripted, workspace)
    assert text.partition('"agentsMd">\n')[2].removesuffix("\n</context>") == expected


async def test_those_below_come_once_when_a_file_there_is_used(scripted, workspace):
    files = {"lib/AGENTS.md": "LIB", "lib/deep/CLAUDE.md": "DEEP", "web/AGENTS.md": "WEB", "lib/deep/a": "a"}
    write(workspace, {**files, "node_modules/x/AGENTS.md": "THEIRS", "node_modules/x/a": "a"})
    requests = await told(
        scripted,
        workspace,
        call("read_file", file_path=str(workspace / "lib/deep/a")),
        call("write_file", file_path="lib/b", content="b"),
        call("read_file", file_path="node_modules/x/a"),
        call("write_file", file_path="./lib/../web/c", content="c"),
    )
    counts = [[text.count(each) for each in ("LIB", "DEEP", "WEB", "THEIRS")] for text in requests]
    assert counts == [[0, 0, 0, 0], *[[1, 1, 0, 0]] * 3, [1, 1, 1, 0]]


@pytest.mark.parametrize("target", [".env", "../outside.txt"])
async def test_a_link_above_the_workspace_reaches_no_secret_and_nothing_outside(scripted, workspace, target):
    write(workspace, {"repo/.git": "", "repo/.env": "SECRET", "outside.txt": "SECRET", "repo/pkg/a": ""})
    (workspace / "repo/AGENTS.md").symlink_to(target)
    assert "SECRET" not in (await told(scripted, workspace / "repo/pkg"))[0]


async def test_a_denied_file_is_not_read(scripted, workspace):
    write(workspace, {".git": "", "AGENTS.md": "CLOSED", "pkg/AGENTS.md": "OPEN"})
    config = {"permissions": {"deny": [{"path": f"{workspace}/AGENTS.md"}]}}
    (text,) = await told(scripted, workspace / "pkg", config=config, plugins=["permissions"])
    assert "OPEN" in text and "CLOSED" not in text


async def test_past_the_limits_the_farthest_is_only_named(scripted, workspace):
    sizes = {"AGENTS.md": "!" * 60_000, "a/AGENTS.md": "$" * 60_000, "a/b/AGENTS.md": "%" * 70_000}
    write(workspace, {".git": "", **sizes})
    (text,) = await told(scripted, workspace / "a/b")
    assert [text.count(each) for each in "!$%"] == [0, 60_000, 65_536]
    assert f"Read {workspace}/AGENTS.md" in text and "goes on past 64 KiB" in text
