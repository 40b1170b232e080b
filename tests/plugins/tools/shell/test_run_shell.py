import shutil

import pytest

from tests.plugins.environment.support import Chat


@pytest.fixture(params=["bash", "sh"])
def either(request, tools, tmp_path, monkeypatch):
    """The tools, on a machine with bash and on one without."""
    if request.param == "sh":
        (tmp_path / "bin").mkdir()
        for program in ("mkdir", "rmdir", "printenv"):
            (tmp_path / "bin" / program).symlink_to(shutil.which(program))
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tools


async def test_both_streams_come_in_order_and_the_person_sees_the_command(either):
    command = "echo 1; echo 2 >&2; echo 3"
    assert await either.shell(command) == "1\n2\n3"
    assert either.asked == [command]


@pytest.mark.parametrize(
    "ending", ["true", "exit 0", "set -eu; false", "trap 'true' EXIT", "IFS=x; exec 9>lock"]
)
async def test_the_folder_and_exports_carry_over_however_a_command_ends(either, ending):
    await either.shell(f"mkdir \"a 'b\"; cd a*; export A='x\n$(y) \"é'; unset PAGER; {ending}")
    answer = await either.shell('printenv A; echo "${PWD##*/} ${PAGER-unset}"')
    assert answer == "x\n$(y) \"é\na 'b unset"


@pytest.mark.parametrize("value", [None, "1"])
async def test_variables_that_change_results_are_as_the_user_has_them(tools, monkeypatch, value):
    names = ["NO_COLOR", "FORCE_COLOR", "TERM", "CI"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
        if value:
            monkeypatch.setenv(name, value)
    printed = await tools.shell(f"printenv {' '.join(names)}; echo end")
    assert printed.split() == [value] * len(names) * bool(value) + ["end"]


async def test_plain_variables_and_functions_carry_over_in_bash(tools):
    await tools.shell('A=1; greet() { echo "hi $A"; }')
    await tools.shell("true")
    assert await tools.shell("greet; printenv A; unset A") == "hi 1"
    assert await tools.shell("greet") == "hi "


async def test_a_move_is_reported(either):
    assert await either.shell("mkdir a; cd a; echo ok") == f"ok\n[now in {either.root}/a]"
    assert await either.shell("cd -") == f"{either.root}\n[now in the workspace]"


async def test_nothing_runs_in_another_folder_than_expected(either):
    await either.shell("mkdir a; cd a")
    (either.root / "a").rmdir()
    assert "Nothing ran" in await either.shell("echo > f")
    assert not (either.root / "f").exists()
    assert await either.shell("pwd") == str(either.root)


@pytest.mark.parametrize("command", ["echo 'open", "if", "exec false", "kill -9 $$", "kill 0", "kill -9 0"])
async def test_a_broken_command_leaves_the_shell_as_it_was(either, command):
    await either.shell("export A=1")
    assert "[exit status" in await either.shell(command)
    assert await either.shell("echo $A") == "1"


async def test_an_error_gives_the_commands_own_line(tools):
    assert await tools.shell("true\nnope") == "bash: line 2: nope: command not found\n[exit status 127]"
    assert "__ma" not in await tools.shell("echo 'open")


async def test_tracing_shows_only_the_command(tools):
    assert (await tools.shell("set -x; echo a")).lstrip("+") == " echo a\na"


async def test_long_output_keeps_its_head_and_tail(tools):
    answer = await tools.shell("seq 2000000")
    assert answer.startswith("1\n2\n")
    assert answer.endswith("\n2000000\n[page or search it all with shell_job(id=1, offset=15000)]")
    assert "bytes left out" in answer
    assert len(answer) < 31_000


async def test_a_long_command_runs(tools):
    assert await tools.shell(f"wc -c <<'END'\n{'x' * 300_000}\nEND") == "300001"


async def test_output_that_is_not_text_does_no_harm(tools):
    assert await tools.shell(r"printf 'a\377b'") == "a\ufffdb"


async def test_variables_too_large_to_keep_are_reported(tools):
    assert "too large to keep" in await tools.shell("A=$(seq 300000)")
    assert await tools.shell("echo ${#A}") == "0"


@pytest.mark.parametrize(
    "arguments",
    [
        {"command": " "},
        {"command": "a\0"},
        {"command": "ls", "timeout": 600_001},
        {"command": "ls", "cwd": "a"},
    ],
)
async def test_bad_input_is_refused_before_anyone_is_asked(tools, arguments):
    assert (await tools("run_shell", **arguments)).startswith(("invalid arguments:", "validation failed:"))
    assert not tools.asked


async def test_a_resumed_session_has_its_folder_and_exports_but_no_secret_was_stored(tools, model):
    tools.put("sub/token", "hunter2")
    chat = await Chat.start(model, tools.root)
    await chat.shell("cd sub; export A=1 PATH=$PWD:$PATH HARMLESS=$(cat token); B=$(cat token)")
    assert await chat.shell("echo ${#HARMLESS} ${#B}") == "7 7"
    resumed = await Chat.start(model, tools.root, resume=chat)
    assert await resumed.shell("echo ${PWD##*/} $A ${#HARMLESS} ${PATH%%:*}") == f"sub 1 0 {tools.root}/sub"
    stored = b"".join(file.read_bytes() for file in chat.session.session_dir.rglob("*") if file.is_file())
    assert b"HARMLESS" in stored
    assert b"hunter2" not in stored
