import asyncio
import os

import pytest

from minimal_agent.testing import call
from tests.plugins.environment.support import Chat, Tools, alive, all_die, names, pids_in


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path / "ws")


@pytest.fixture
async def chat(model, tools):
    return await Chat.start(model, tools.root)


def read(path):
    return call("read_file", file_path=path)


def edit(path, old, new):
    return call("edit_file", file_path=path, old_string=old, new_string=new)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\r\nb\r\nc\r\n", b"a\r\nB\r\nB\r\nc\r\n"),
        (b"\xef\xbb\xbfa\nb\nc", b"\xef\xbb\xbfa\nB\nB\nc"),
        (b"\xe9\na\nb\n\xff", b"\xe9\na\nB\nB\n\xff"),
        (b"z\na\r\nb\nc\r\n", b"z\na\r\nB\nB\nc\r\n"),
    ],
    ids=["crlf", "bom", "latin-1", "mixed"],
)
async def test_an_edit_keeps_every_other_byte_and_the_mode(tools, before, after):
    file = tools.put("f", before)
    file.chmod(0o754)
    await tools.read("f")
    await tools.edit("f", "a\nb", "a\nB\nB")
    assert file.read_bytes() == after
    assert file.stat().st_mode & 0o777 == 0o754


async def test_two_edits_to_one_file_in_one_reply_both_apply(chat, tools):
    file = tools.put("f", "a b")
    results = await chat.results(read("f"), edit("f", "a", "x"), edit("f", "x b", "x y"), read("f"))
    assert (results[0], results[3], file.read_text()) == ("1\ta b", "1\tx y", "x y")


async def test_a_file_that_changed_since_it_was_read_is_not_overwritten_until_read_again(chat, tools):
    file = tools.put("f", "a 1")
    await chat.results(read("f"))
    times = file.stat()
    file.write_text("a 2")
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    overwrite = call("write_file", file_path="f", content="b")
    refusal, *_ = await chat.results(overwrite, read("f"), edit("f", "a", "c"))
    assert "has changed since" in refusal
    assert file.read_text() == "c 2"


async def test_a_read_counts_in_its_own_session_only_and_survives_a_reload(chat, tools, model):
    file = tools.put("f", "a")
    await chat.results(read("f"))
    other = await Chat.start(model, tools.root, beside=chat)
    refusals = await other.results(edit("f", "a", "b"), call("write_file", file_path="f", content="b"))
    assert all("has not read it" in refusal for refusal in refusals)
    resumed = await Chat.start(model, tools.root, resume=chat)
    await resumed.results(edit("f", "a", "c"))
    assert file.read_text() == "c"


@pytest.mark.parametrize("folder", ["../ws-other", "link", "sub/../../ws-other", "{outside}"])
async def test_nothing_leads_out_of_the_workspace(tools, tmp_path, folder):
    outside = Tools(tmp_path / "ws-other")
    secret = outside.put("f", "private")
    (tools.root / "sub").mkdir()
    (tools.root / "link").symlink_to(outside.root)
    (tools.root / "file-link").symlink_to(secret)
    (tools.root / "dangling").symlink_to(outside.root / "new")
    folder = folder.format(outside=outside.root)
    for answer in [
        await tools.read(f"{folder}/f"),
        await tools.read("file-link"),
        await tools.write(f"{folder}/new", "x"),
        await tools.write("dangling", "x"),
        await tools.edit(f"{folder}/f", "private", "x"),
        await tools.grep("private", path=folder),
        await tools.glob("*", path=folder),
        await tools.glob(f"{folder}/*"),
    ]:
        assert 'refused by the rule "workspace"' in answer
    assert await tools.grep("private") == "No matches in 0 files."
    assert await tools.glob("**/*") == await tools.glob("*/../../*/f") == "No files match."
    assert (names(outside.root), secret.read_text()) == (["f"], "private")


async def test_grep_takes_any_pattern_and_needs_no_program(tools, monkeypatch):
    monkeypatch.setenv("PATH", "")
    tools.put("a.py", "def f() -> None: ...\n")
    assert await tools.grep("-> None") == "a.py"
    assert "Invalid regular expression" in await tools.grep("f(")


async def test_the_exit_status_is_in_the_result(chat):
    assert await chat.shell("false") == "[exit status 1]"


async def test_a_background_job_or_a_read_of_stdin_does_not_hold_a_command_up(tools):
    assert await tools.shell("sleep 300 & echo $! > pids; echo hi") == "hi"
    assert await tools.shell("cat") == "[exit status 0]"
    assert alive(*await pids_in(tools.root / "pids", 1))


# A child, one in a group of its own, and one that ignores SIGTERM.
STUBBORN = """echo par""tial
sleep 300 & echo $! >> pids
set -m; sleep 300 & echo $! >> pids
trap '' TERM; echo $$ >> pids; sleep 300"""


async def test_a_timeout_kills_everything_and_returns_the_output_so_far(tools):
    assert await tools.shell(STUBBORN, timeout=1000) == "partial\n[killed by the timeout of 1000 ms]"
    await all_die(await pids_in(tools.root / "pids", 3))


async def test_a_cancel_kills_everything_and_keeps_the_output_so_far(chat, tools, model):
    model.add(call("run_shell", command=STUBBORN))
    run = asyncio.create_task(chat.run())
    pids = await pids_in(tools.root / "pids", 3)
    run.cancel()
    with pytest.raises(asyncio.CancelledError):
        await run
    await all_die(pids)
    assert await chat.shell("echo next") == "next"
    cancelled = next(each for each in model.requests[-1]["messages"] if each["role"] == "tool")
    assert "partial" in cancelled["content"]


@pytest.mark.parametrize("command", ["echo x > f", "echo $(touch f)", "ls; touch f"])
async def test_no_command_runs_under_a_callback_that_denies(chat, tools, command):
    (result,) = await chat.results(call("run_shell", command=command), allow=False)
    assert result.startswith("permission denied:")
    assert not (tools.root / "f").exists()


async def test_a_command_sees_no_key(chat, monkeypatch):
    for name in ("LLM_BACKEND_API_KEY", "OPENAI_API_KEY", "DATABASE_URL"):
        monkeypatch.setenv(name, "hunter2")
    assert await chat.shell('echo "<$LLM_BACKEND_API_KEY>"; env | grep -c hunter2; true') == "<>\n0"


async def test_cd_and_export_stay_in_their_session(chat, tools, model):
    other = await Chat.start(model, tools.root, beside=chat)
    await chat.shell("mkdir sub; cd sub; export A=1")
    assert await other.shell("echo ${PWD##*/} ${A-unset}") == "ws unset"
    assert await chat.shell("echo ${PWD##*/} ${A-unset}") == "sub 1"
