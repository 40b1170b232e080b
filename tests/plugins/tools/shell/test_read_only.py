"""run_shell's part in running a command that nobody was asked about."""

import pytest
from attrs import evolve

from minimal_agent.tools.builtin import RunShellInput
from minimal_agent_plugins.environment.api import Environment, enforces_read_only
from minimal_agent_plugins.tools.shell.writers import is_known_to_write


@pytest.fixture
async def unasked(tools):
    if not await enforces_read_only(await tools.ctx.session.provide(Environment)):
        pytest.skip("needs bubblewrap")

    async def run(command):
        ctx = evolve(tools.ctx, read_only=True)
        return str(await tools.by_name["run_shell"].invoke(RunShellInput(command=command), ctx))

    return run


def access(tools, command, **more):
    return tools.by_name["run_shell"].accesses(RunShellInput(command=command, **more), tools.ctx)[0]


@pytest.mark.parametrize("command", ["touch a", "touch a; true", "touch a | cat", "touch a 2>/dev/null"])
async def test_a_refused_write_tells_the_model_to_ask(tools, unasked, command):
    answer = await unasked(command)
    assert "write=true" in answer
    assert "outside" not in answer
    assert not (tools.root / "a").exists()


async def test_only_a_folder_in_the_workspace_carries_over(tools, unasked):
    tools.put("sub/file")
    await tools.shell("export KEPT=1")
    assert await unasked("cd sub; for each in *; do echo $KEPT; done") == f"1\n[now in {tools.root}/sub]"
    assert "were not kept" in await unasked("export A=1; B=2; ls() { echo other; }")
    assert f"back in {tools.root}/sub" in await unasked("cd /usr")
    assert await tools.shell('ls; echo "[$A$B$each]"') == "file\n[]"


async def test_guards_learn_what_earlier_commands_changed(tools):
    await tools.shell("mkdir a; cd a; plain=1")
    assert access(tools, "ls").altered == ()
    await tools.shell("PATH=.:$PATH; ls() { :; }")
    assert access(tools, "ls").altered == ("PATH", "shell functions")


async def test_a_job_and_its_clients_are_not_read_only(tools):
    assert access(tools, "curl localhost:1").read_only
    assert not access(tools, "serve", background=True).read_only
    assert not access(tools, "./tool", write=True).read_only
    await tools.shell("true &")
    assert not access(tools, "curl localhost:1").read_only
    assert access(tools, "grep localhost a").read_only


@pytest.mark.parametrize(
    "command",
    [
        "git add -A && git commit -m 'a; b'",
        "git commit -m \"$(cat <<'END'\nFix it\nEND\n)\"",
        "cd web && npm install 2>&1 | tail",
        "CFLAGS=-g make -j4 test",
        "./configure",
        ".venv/bin/pip install -e .",
        "sed -i s/a/b/ f",
        "cat <<END > f\na\nEND",
    ],
)
def test_commands_that_are_known_to_write(command):
    assert is_known_to_write(command)


@pytest.mark.parametrize(
    "command",
    [
        "git diff; git stash list; git merge-base a b",
        "rg 'a > b; rm c' 2>/dev/null",
        "python -m pytest -q 2>&1 | tail",
        "npm test",
        "make --version",
        "sed -n 1,5p Makefile",
        "python - <<END\nprint(1 > 0)\nEND",
        "git diff > /tmp/a; wc /tmp/a",
    ],
)
def test_commands_that_are_not(command):
    assert not is_known_to_write(command)
