"""A rewind of some paths alone."""

from pathlib import Path

import pytest

from minimal_agent import ConfigError
from minimal_agent_plugins.rewind.slash import COMMANDS
from tests.plugins.rewind.files import back, sh, tree


def read(*paths):
    return [Path(path).read_text().strip() for path in paths]


async def test_one_file_goes_back_the_model_is_told_and_the_undo_covers_only_it(work, scripted):
    sh("echo 1 > a; echo 1 > ab")
    rewinder = await work("echo 2 > a; echo 2 > ab")
    plan = await back(rewinder, to_run=1, paths=["./a"])
    assert plan.rows() == [("restore", "a", "")] and read("a", "ab") == ["1", "2"]
    scripted.add("Fine.")
    await work.agent.ask("again", session=rewinder.session_id)
    sent = [each.text for each in scripted.requests[-1].messages]
    assert "go" in sent and any(text.startswith("[system") and "rewound" in text for text in sent)
    async with await work.agent.attach(rewinder.session_id) as live:
        [undo] = [each for each in COMMANDS if each.slash == "undo"]
        assert (await undo.run(live, "")).startswith("The last turn: again\n")
    Path("ab").write_text("mine")
    await back(rewinder, branch=1)
    assert read("a", "ab") == ["2", "mine"]


async def test_the_folders_that_a_file_needs_come_back_and_go_again(work):
    sh("mkdir -p d/e; echo 1 > d/e/f; echo 1 > d/other")
    rewinder = await work("rm -r d; echo file > d")
    after = tree()
    await back(rewinder, to_run=1, paths=["d/e/f"])
    assert sorted(tree()) == ["d", "d/e", "d/e/f"]
    await back(rewinder, branch=1)
    assert tree() == after


async def test_an_unsaved_folder_moves_back_only_if_it_is_named(work):
    sh("echo data > .gitignore; mkdir data; echo 1 > data/a")
    rewinder = await work("mv data samples; touch new")
    await back(rewinder, to_run=1, paths=["new"])
    assert sorted(tree()) == [".gitignore", "samples", "samples/a"]
    await back(rewinder, to_run=1, paths=["data/a"])
    assert sorted(tree()) == [".gitignore", "data", "data/a"]


@pytest.mark.parametrize(
    ("given", "error"),
    [
        ({"paths": ["mad"]}, "There is no mad"),
        ({"paths": ["../made"]}, "outside the workspace"),
        ({"paths": []}, "one or more"),
        ({"paths": [""]}, "one or more"),
        ({"paths": "made"}, "a list"),
        ({"paths": ["made"], "files": False}, "not one of the conversation"),
    ],
)
async def test_bad_paths_are_refused(work, given, error):
    rewinder = await work("touch made")
    with pytest.raises(ConfigError, match=error):
        await rewinder.plan(to_run=1, **given)


async def test_a_chat_takes_paths(work):
    rewinder = await work("touch 'My file' B c")
    run = {each.slash: each.run for each in COMMANDS}
    async with await work.agent.attach(rewinder.session_id) as live:
        assert "The conversation stays" in await run["undo"](live, "'My file' @c")
        await run["undo"](live, "yes")
        assert list(tree()) == ["B"]
        await run["rewind"](live, "1 files B")
        await run["rewind"](live, "yes")
        assert not tree()
        await run["rewind"](live, "undo")
        await run["rewind"](live, "yes")
        assert list(tree()) == ["B"]
        for line, error in (("it's", "Quote a path"), ("conversation B", "Use: ")):
            with pytest.raises(ConfigError, match=error):
                await run["undo"](live, line)


async def test_the_command_line_takes_paths(work, cli):
    id = (await work("touch a b c")).session_id
    done = cli("sessions", "rewind", id, "--to-run", 1, "--path", "a", "--path", "c", "--yes")
    assert done.returncode == 0 and list(tree()) == ["b"]
