"""`@file`: what is offered, and what goes with the message."""

import pytest
from PIL import Image

from minimal_agent import Agent
from minimal_agent.live import Host
from minimal_agent.testing import call
from minimal_agent_plugins._shared.attached import attached_name
from minimal_agent_plugins.frontends.chat.mentions import describe_attached, mentioned
from minimal_agent_plugins.frontends.chat.paths import PathIndex, best_matches


@pytest.fixture
async def live(model, workspace):
    files = [".env", "../outside.txt", "own.txt", "my notes.txt", "example.com", "src/app.py", "out/app.js"]
    for name in files:
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(f"TOKEN=in {name}\n")
    (workspace / ".gitignore").write_text("out/\n")
    (workspace / "link.txt").symlink_to("../outside.txt")
    (workspace / "data.bin").write_bytes(bytes(9))
    Image.new("RGB", (2, 2)).save(workspace / "shot.png")
    config = {"permissions": {"mode": "auto", "deny": [{"tool": "read_file", "path": "own.txt"}]}}
    agent = Agent(model.llm(), plugins=["standard"], workspace_root=workspace, config=config)
    async with Host({"default": agent}) as host:
        yield await host.create()


async def test_files_folders_and_images_go_along_and_other_words_stay_text(live):
    text = (
        'Ask me@example.com or @nobody (@src/app.py:3), @src/app.py @"my notes.txt" @src/ @/no/x @shot.png?'
    )
    parts, problems = await mentioned(live, text)
    assert list(map(attached_name, parts)) == ["src/app.py", "my notes.txt", "src/", "shot.png", None]
    assert "in src/app.py" in parts[0].text and parts[2].text.endswith("\nsrc/app.py")
    assert parts[-1].image_url.url.startswith("data:image/png") and not problems


async def test_what_read_file_may_not_read_is_left_out_with_a_notice(live):
    names = ["@.env", "@../outside.txt", "@link.txt", "@own.txt", "@data.bin"]
    parts, problems = await mentioned(live, " ".join(names))
    assert not parts and [problem.split()[0] for problem in problems] == names


async def test_the_person_is_told_the_size_and_whether_it_is_only_the_first_page(live, workspace):
    (workspace / "long.txt").write_text("x\n" * 3000)
    parts, _ = await mentioned(live, "@src/app.py @long.txt @shot.png")
    short, long, image, _ = map(describe_attached, parts)
    assert short == "src/app.py (21 characters, roughly 6 tokens)"
    assert long.endswith("tokens): only the first 2,000 lines of a file of 6,000 bytes")
    assert image == f"shot.png ({(workspace / 'shot.png').stat().st_size} bytes)"


async def test_an_attached_file_counts_as_read(live, model, workspace):
    model.add(call("write_file", file_path="src/app.py", content="new"), "Done.")
    await live.post((await mentioned(live, "@src/app.py"))[0])
    await live.idle()
    assert (workspace / "src/app.py").read_text() == "new"


async def test_ignored_files_are_not_offered(live):
    assert await PathIndex(live).matches("app") == ["src/app.py"]


def test_the_likeliest_path_comes_first():
    paths = ["a/p/p.c", "lib/", "lib/my_app.c", "lib/x/", "lib/x/App.c", "z[1].c"]
    assert best_matches(paths, "app") == ["lib/x/App.c", "lib/my_app.c", "a/p/p.c"]
    assert best_matches(paths, "lib/")[:2] == ["lib/my_app.c", "lib/x/"]
    assert best_matches(paths, "")[:2] == ["lib/", "z[1].c"]
    assert best_matches(paths, "[1]") == ["z[1].c"]
