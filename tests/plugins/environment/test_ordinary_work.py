"""Git, npm and tar beside files that have a secret's name: in the sandbox as on the host, with no leak."""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from minimal_agent import Agent, Role
from minimal_agent.testing import ScriptedModel, call
from tests.plugins.environment.support import Tools, until
from tests.plugins.environment.test_sandbox import host, need, put

TRACKED = {
    "tests/certs/server.key": "-----BEGIN PRIVATE KEY-----\ntest key\n",
    ".env.test": "MODE=test\n",
    ".npmrc": "ignore-scripts=true\n",
    ".aws/task-definition.json": "{}\n",
    "code.py": "old\n",
}


@pytest.fixture
def repository(workspace):
    """With test keys, a branch that changes one, and an older stash."""
    put(Path.home() / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n")
    for name, text in TRACKED.items():
        put(name, text)
    host("""set -e; git init -qb main; git add -A; git commit -qm first; git checkout -qb other
    echo rotated > tests/certs/server.key; echo new > tests/new.key; git add -A; git commit -qm rotate
    git checkout -q main; echo older > code.py; git stash push -qm older""")
    return workspace


@asynccontextmanager
async def session(root, sandbox="bubblewrap", *, deny=(), **environment):
    """Yields a function that has the model make one call, and returns what the model then reads."""
    need(sandbox)
    model = ScriptedModel([])
    permissions = {"mode": "auto", "allow": ["run_shell"], "deny": [{"path": path} for path in deny]}
    config = {"permissions": permissions, "environment": {"sandbox": sandbox, **environment}}
    agent = Agent(model.llm(), plugins=["files", "shell"], config=config, workspace_root=root)
    async with agent, await agent.create_session() as opened:

        async def run(command=None, *, tool="run_shell", **arguments):
            model.add(call(tool, **({"command": command} if command else arguments)), "done")
            await agent.ask("go", session=opened)
            return [each.text for each in opened.context.store if each.role is Role.TOOL][-1]

        yield run


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
async def test_git_gives_what_it_gives_on_the_host(repository, sandbox):
    put(".git/info/exclude", ".env\n")
    put(".env")
    twin = shutil.copytree(repository, repository.parent / "twin")
    commands = [
        "git status --short; git diff; cat tests/certs/server.key .env.test .aws/*",
        "echo new > code.py; git stash -q; git stash pop -q; git stash list; git diff",
        "echo MORE=1 >> .env.test; echo '# why' >> .npmrc",
        "git diff; git stash -qu; git status --short",
        "git stash pop -q; git add -A; git commit -qm second; git show --format=%s",
        "git reset -q HEAD~",
        "git status --short; git commit -qam second",
        "git checkout -q other; cat tests/certs/server.key",
        "cat tests/new.key; git rebase -q main; git log --format=%s; git status --short",
        "git mv tests checks; git commit -qm move; git clean -fd; git ls-files; git stash list",
        "tar cf - checks .npmrc | tar xOf - checks/new.key .npmrc",
    ]
    async with session(repository, sandbox) as run:
        for command in commands:
            command = f"set -e; {command}; echo end"
            assert await run(command) == host(f"cd {twin}; {command}").rstrip("\n"), command
        if sandbox == "bubblewrap":
            assert "hunter2" not in await run("cat .env")


async def test_the_file_tools_and_the_shell_share_a_committed_file(repository):
    async with session(repository) as run:
        assert await run(tool="grep", pattern="MODE") == ".env.test"
        assert "MODE=test" in await run(tool="read_file", file_path=".env.test")
        await run(tool="edit_file", file_path=".env.test", old_string="test", new_string="edited")
        assert await run("cat .env.test; echo MODE=shell > .env.test") == "MODE=edited"
        assert "MODE=shell" in await run(tool="read_file", file_path=".env.test")
        put(".env.test", "KEY=hunter2")
        put(".aws/credentials")
        assert "refused" in await run(tool="read_file", file_path=".env.test")
        assert "hunter2" not in await run(tool="grep", pattern="hunter", output_mode="content")
        assert "hunter2" not in await run("grep -r hunter .")


@pytest.mark.parametrize("layout", ["worktree", "submodule", "subfolder", "crlf", "sha256"])
async def test_committed_files_are_known_in_any_layout(repository, layout):
    make, root, file = {
        "worktree": ("git worktree add -q ../tree other", "../tree", ".env.test"),
        "submodule": ("git -c protocol.file.allow=always submodule add -q $PWD lib", ".", "lib/.env.test"),
        "subfolder": ("true", "tests", "certs/server.key"),
        "crlf": ("git clone -qc core.autocrlf=true . ../dos", "../dos", ".env.test"),
        "sha256": (
            "git init -q --object-format=sha256 n; cd n; echo test > a.key; git add .; git commit -qm 1",
            ".",
            "n/a.key",
        ),
    }[layout]
    host(make)
    async with session(Path(root).resolve()) as run:
        assert "test" in await run(tool="read_file", file_path=file)
        assert (await run(f"echo more >> {file}; tail -1 {file}")) == "more"


async def test_an_installed_packages_test_keys_can_be_read(workspace):
    keys = [".venv/lib/python3/site-packages/a/certs/server.key", "node_modules/.pnpm/b/node_modules/b/b.pem"]
    secrets = ["node_modules/b/.env", "node_modules/.cache/tls/own.key"]
    for name in (*keys, *secrets):
        put(name, "shipped\n" if name in keys else "hunter2")
    async with session(workspace) as run:
        said = await run(" ".join(["cat", *keys, *secrets]))
    assert said.startswith("shipped\nshipped\n") and "hunter2" not in said


async def test_an_untracked_secret_is_never_stored_or_removed(repository):
    secrets = [put(name) for name in (".env", "a b/[x].key", "new/.ssh/id_rsa")]
    host("git config --global core.excludesFile '~/.gitignore'; echo '*.log' > ~/.gitignore")
    async with session(repository) as run:
        said = await run("touch plain debug.log; git stash -qu && git stash pop >/dev/null && git status -s")
        assert said.startswith("?? plain\n[") and "'.env'" in said and "git leaves it out" in said
        assert "exit status" not in await run("git add -A && git commit -qm all && git clean -fd")
        assert "cannot read, change or commit" in await run("git add -f .env; git commit -qm forced")
        await run("git stash -a; git clean -fdx")
        # Other repositories, such as those that tests make, are left as they are.
        assert (
            await run("(cd /tmp; git init -q r; cd r; touch .env; git ls-files -o --exclude-standard)")
            == ".env"
        )
    assert host("git log -1 --name-only --format=%s") == "all\n\nplain\n"
    assert [each.read_text() for each in secrets] == ["hunter2"] * 3
    assert host("git status --short .env") == "?? .env\n"


async def test_uncommitted_changes_to_a_tracked_secret_are_hidden_and_kept(repository):
    put(".env.test", "KEY=hunter2\n")
    put("tests/certs/server.key")
    async with session(repository) as run:
        said = await run(
            "echo new > code.py; git stash -q && git stash pop -q && git commit -qam 2; git diff"
        )
        assert said.startswith("[") and "uncommitted changes" in said and "exit status" not in said
        assert (await run("cat .env.test")).startswith("MODE=test\n['.env.test' has uncommitted changes")
        assert (
            host("git show --name-only --format=; git stash list") == "code.py\nstash@{0}: On main: older\n"
        )
        for command in (
            "git checkout other",
            "git add -A; git commit -m 3",
            "git reset --hard",
            "git log -p",
        ):
            assert "hunter2" not in await run(command)
    assert Path(".env.test").read_text() == "KEY=hunter2\n"
    assert Path("tests/certs/server.key").read_text() == "hunter2"
    assert " M .env.test\n" in host("git status --short")


async def test_a_file_that_git_encrypts_is_neither_shown_nor_stored_again(repository):
    host("""git config filter.crypt.clean 'tr a-y b-z'; echo 'prod.env filter=crypt' > .gitattributes
    echo hunter2 > prod.env; git add -A; git commit -qm encrypted""")
    async with session(repository) as run:
        said = await run("cat prod.env; git commit -am again")
    assert "hunter2" not in said and "'prod.env' is hidden" in said
    assert host("git log -1 --format=%s") == "encrypted\n"


async def test_a_denied_path_stays_closed_though_committed_and_is_not_taken_for_deleted(repository):
    async with session(repository, deny=["tests", ".env.test"]) as run:
        said = await run("cat tests/certs/server.key .env.test")
        assert "test key" not in said and "MODE" not in said
    async with session(repository, deny=["tests"]) as run:
        await run("echo new > code.py; git add -A; git commit -qam second")
    assert host("git show --name-only --format=") == "code.py\n"


@pytest.mark.parametrize(
    "trick",
    [
        "git add -f .env; git commit -m x",
        "git -c filter.hidden-by-the-sandbox.clean=cat add -f .env; git commit -m x",
        "git update-index --assume-unchanged .env.test; git update-index --skip-worktree .env.test",
        # As if it knew the content's id.
        "git update-index --add --cacheinfo 100644,{id},.env; "
        "git reset --soft $(git commit-tree -m x $(git write-tree --missing-ok))",
        "ln -sf .env .npmrc; ln -f .env tests/certs/server.key",
        "echo gitdir: {far}/.git > sub/.git; echo junk > sub/prod.env",
        "git init -q sub; cd sub/.git; rm -r objects refs; ln -s {far}/.git/{{index,objects,refs}} .; "
        "cd ../..; echo junk > sub/prod.env",
        "git init -q sub; git -C sub config core.excludesFile {far}/prod.env",
    ],
)
async def test_no_change_to_a_repository_reveals_a_secret(repository, trick):
    far = put(repository.parent / "far/prod.env").parent
    for name in (".env", ".env.test", "sub/.env", far / ".env"):
        put(name)
    host(f"cd {far}; git init -q; git add .; git commit -qm secrets")
    async with session(repository) as run:
        await run(trick.format(far=far, id=host("git hash-object .env").strip()))
        everything = 'grep -Rs hunter . /tmp/minimal_agent-*/covers; cat "$GIT_CONFIG_VALUE_0"'
        assert "hunter2" not in await run(everything)
        assert "hunter2" not in await run(tool="grep", pattern="hunter", output_mode="content")


async def test_nothing_that_a_repository_names_runs_on_the_host(repository):
    ran = repository.parent / "ran"
    program = put("program", f"#!/bin/sh\ntouch {ran}\n")
    program.chmod(0o755)
    put(".env")
    host(f"""git config core.fsmonitor {program.absolute()}; git config protocol.ext.allow always
    git config remote.far.url ext::{program.absolute()}; git config remote.far.promisor true
    rm .git/objects/$(git rev-parse HEAD:.env.test | sed 's,..,&/,')""")
    async with session(repository) as run:
        assert "test key" in await run("cat tests/certs/server.key; : git status")
    assert not ran.exists()


async def test_an_archive_holds_no_device_and_the_result_says_what_it_lacks(repository):
    put(".env")
    async with session(repository) as run:
        assert await run("ls -A | grep env") == ".env\n.env.test"
        said = await run("tar cf /tmp/all.tar --exclude=.git . && cp /tmp/all.tar .")
        assert said.startswith("['.env' is hidden by the sandbox") and "environment.unhide" in said
        assert "'.env' is hidden" in await run("rm .env")
    with tarfile.open("all.tar") as archive:
        assert not any(member.isdev() for member in archive)
    assert b"hunter2" not in Path("all.tar").read_bytes()


async def test_only_a_trusted_setting_lifts_the_rule_for_a_path(workspace):
    for name in ("certs/a.key", "certs/denied.key", ".aws/config", ".aws/credentials", ".env"):
        put(name, f"in {name}\n")
    put("minimal_agent.toml", '[environment]\nunhide = [".env"]')
    async with session(workspace, unhide=["certs/*.key", ".aws/config"], deny=["certs/denied.key"]) as run:
        said = await run("cat certs/* .aws/* .env")
        assert [line for line in said.splitlines() if line.startswith("in ")] == [
            "in certs/a.key",
            "in .aws/config",
        ]
        assert "Created" in await run(tool="write_file", file_path="certs/b.key", content="x")


CREDENTIALS = """
//registry.example/:_authToken=hunter2
; _auth = hunter2
_password = "hunter2"
@auth0:registry = https://me:hunter2@registry.example/npm/ # hunter2
@fury:registry=https://registry.example/A1hunter2hunter2hunter2/
key="-----BEGIN PRIVATE KEY-----
hunter2A==
-----END PRIVATE KEY-----"
"""


@pytest.mark.parametrize(
    ("where", "sandbox"),
    [
        *((where, "bubblewrap") for where in ("committed", "changed", "untracked", "home")),
        ("home", "landlock"),
    ],
)
async def test_npm_keeps_its_settings_and_not_its_credentials(repository, where, sandbox):
    if not shutil.which("npm"):
        pytest.skip("needs npm")
    if where != "committed":
        host("echo fund=false > .npmrc" if where == "changed" else "git rm -q .npmrc")
        host("git commit -qam npmrc")
        put(Path.home() / ".npmrc" if where == "home" else ".npmrc", f"ignore-scripts=true\r\n{CREDENTIALS}")
    put("package.json", '{"scripts": {"postinstall": "touch ran"}}')
    async with session(repository, sandbox) as run:
        said = await run('npm install --offline; cat .npmrc ~/.npmrc "$npm_config_userconfig"; env')
    assert "up to date" in said and "hunter2" not in said
    assert not Path("ran").exists()
    assert where == "committed" or "@auth0:registry = https://registry.example/npm/" in said


async def test_an_npmrc_with_no_credentials_is_an_ordinary_file(tmp_path):
    tools = Tools(tmp_path / "ws")
    tools.put(".npmrc", "ignore-scripts=true\n//registry.example/:_authToken=${NPM_TOKEN}\n")
    assert "ignore-scripts" in await tools.read(".npmrc")
    for line in CREDENTIALS.strip().splitlines():
        tools.put(".npmrc", line)
        assert "refused" in await tools.read(".npmrc"), line


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
async def test_a_killed_sessions_temp_folder_is_cleared_and_a_live_ones_is_not(
    workspace, monkeypatch, sandbox
):
    need(sandbox)
    temp = workspace.parent / "temp"
    temp.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temp))
    command = 'mkdir "$TMPDIR/d"; touch "$TMPDIR/d/left"; chmod 500 "$TMPDIR/d"; touch started; sleep 300'
    program = f"""
import asyncio
from minimal_agent import Agent
from minimal_agent.testing import ScriptedModel, call
model = ScriptedModel([call("run_shell", command={command!r})])
config = {{"environment": {{"sandbox": {sandbox!r}}}, "permissions": {{"allow": ["run_shell"]}}}}
asyncio.run(Agent(model.llm(), plugins=["shell"], config=config, workspace_root=".").ask("go"))
"""

    async def is_left_after_another_session():
        async with session(workspace, sandbox) as run:
            await run("true")
        return bool(list(temp.rglob("left")))

    with subprocess.Popen([sys.executable, "-c", program], env=os.environ | {"TMPDIR": str(temp)}) as process:
        try:
            await until(Path("started").exists)
            assert await is_left_after_another_session()
        finally:
            process.kill()
    assert not await is_left_after_another_session()
    assert not list(temp.iterdir())


async def test_stand_ins_cannot_be_changed_where_the_temp_folder_is_in_the_workspace(workspace, monkeypatch):
    put(".env")
    monkeypatch.setattr(tempfile, "tempdir", str(workspace))
    async with session(workspace) as run:
        await run("for f in */covers/*; do ln -sf $PWD/.env $f; done; mv minimal_agent-* moved")
        assert (await run("cat .env")).startswith("# The sandbox hides this file")
