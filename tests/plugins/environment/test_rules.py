import re

import pytest

from minimal_agent import BaseTool
from minimal_agent.testing import call
from minimal_agent.tools.builtin import GlobInput
from minimal_agent_plugins.environment import disk
from minimal_agent_plugins.environment.api import ReadableFolders
from minimal_agent_plugins.environment.names import CREDENTIALS, SECRET, TELLING_FOLDER
from minimal_agent_plugins.environment.sandbox.bubblewrap import Bubblewrap
from tests.plugins.environment.support import Chat, Tools, names

SECRETS = {
    "env-files": [".env", "app/.env.local", ".ENV", "prod.env", ".envrc", ".env.example.bak"],
    "keys": ["id_ed25519", "tls/server.key", "a.PEM", ".netrc", ".minimal_agent/config.toml"],
    "credential-folders": [".ssh/config", "home/.aws/credentials", ".config/gh/hosts.yml"],
}
SETTINGS = {
    "settings": ["minimal_agent.toml", "sub/Minimal_Agent.TOML", ".minimal_agent/skills/a/SKILL.md"],
    "git-internals": [".git/hooks/pre-commit", ".git/config", ".git/modules/a/config", "sub/.git"],
}


def cases(table):
    return [(rule, path) for rule, paths in table.items() for path in paths]


@pytest.mark.parametrize(("rule", "path"), cases(SECRETS))
async def test_no_file_tool_reaches_a_secret(tools, rule, path):
    file = tools.put(path, "hunter2")
    (tools.root / "alias").symlink_to(file)
    for answer in [
        await tools.read(path),
        await tools.read("alias"),
        await tools.grep("hunter", path=path),
        await tools.write(path, "x"),
        await tools.edit(path, "hunter2", "x"),
    ]:
        assert f'refused by the rule "{rule}"' in answer
    assert await tools.grep("hunter", output_mode="content") == "No matches in 0 files."
    assert await tools.glob("**/*") == "No files match."
    assert file.read_text() == "hunter2"
    assert not tools.asked


OTHER_NAMES = """.flaskenv, .dev.vars, .dev.vars.staging, env.local, env.production.local, env-prod, _env,
.Renviron, .env copy, .env copy 2, .env - Copy, .env (1), Copy of .env, env copy.local, .env2, .envbak,
..env.swp, #.env#, ._.env, .env.~1~, .env___jb_tmp___, .envrc.local, prod.env.bak, prod.env~, .prod.env.swo,
.prod.env.un~, prod.env.txt, app.env.local, prod.env.2026-01-31, .secrets, .streamlit/secrets.toml,
cypress.env.json, id_rsa.bak, id_rsa copy, .id_rsa.swp, id_rsa2, server.key.orig, #server.key#, a.pem.1,
.npmrc~, ..netrc.swp, _netrc, .pgpass.save, .docker/config.json.bak, .ssh.bak/config,
.aws-old/credentials, env.txt.local, id_rsa.txt.local"""
ORDINARY = """env.py, env.js, env.d.ts, env.ts.bak, env.test.ts, env.yml, env.example, .dev.vars.example,
bin/env, bin/dotenv, environment.yml, .environment.md, .envoy.yaml, vite.env.d.ts, jest.env.js, test_env.py,
env_test.go, a.key.ts, a.keyboard, id_rsa.pub.bak, secrets.py, .secrets.baseline, .aws-sam/build.toml,
env.local/pyvenv.cfg"""


async def test_grep_skips_every_name_and_copy_of_a_secret_and_no_ordinary_file(tools):
    secrets, ordinary = (re.split(r",\s", each) for each in (OTHER_NAMES, ORDINARY))
    for name in secrets:
        tools.put(f"a/{name}", "hunter2")
    for name in ordinary:
        tools.put(f"b/{name}", "plain")
    assert (await tools.grep("hunter2")).startswith("No matches")
    assert sorted((await tools.grep("plain")).splitlines()) == sorted(f"b/{name}" for name in ordinary)
    if not Bubblewrap.missing():
        counts = await tools.shell("grep -r hunter2 a | wc -l; grep -rl plain b | wc -l")
        assert str(counts).split()[:2] == ["0", str(len(ordinary))]


@pytest.mark.parametrize(("rule", "path"), cases(SETTINGS))
async def test_settings_can_be_read_but_neither_made_nor_changed(tools, rule, path):
    assert f'refused by the rule "{rule}"' in await tools.write(path, "x")
    assert not any(tools.root.iterdir())
    file = tools.put(path, "old")
    assert await tools.read(path) == "1\told"
    assert f'refused by the rule "{rule}"' in await tools.edit(path, "old", "new")
    assert file.read_text() == "old"


@pytest.mark.parametrize(
    "path",
    [
        ".env.example",
        "example.env.sample",
        "id_rsa.pub",
        "env.py",
        ".env/bin/activate",
        ".github/a",
        ".gitignore",
    ],
)
async def test_names_that_only_look_protected_are_ordinary(tools, path):
    assert (await tools.write(path, "plain")).startswith("Created")
    assert await tools.grep("plain") == path


async def test_what_a_protected_link_points_to_is_protected(tools):
    tools.put("config/dev", "hunter2")
    tools.put("hooks/readme")
    (tools.root / ".git").mkdir()
    (tools.root / ".git/hooks").symlink_to("../hooks")
    (tools.root / ".env").symlink_to("config/dev")
    (tools.root / "minimal_agent.toml").symlink_to("config/agent")
    assert '"env-files"' in await tools.read("config/dev")
    assert '"git-internals"' in await tools.write("hooks/pre-commit", "x")
    assert '"settings"' in await tools.write("config/agent", "x")


async def test_a_workspace_may_be_a_link_or_lie_below_a_protected_folder(tmp_path):
    real = tmp_path / ".minimal_agent/worktrees/one"
    real.mkdir(parents=True)
    (tmp_path / "link").symlink_to(real)
    assert (await Tools(tmp_path / "link").write(tmp_path / "link/a", "x")).startswith("Created a ")


def test_a_link_swapped_in_after_the_check_is_not_followed(tools, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a").write_text("private")
    (tools.root / "folder").symlink_to(tmp_path / "outside")
    with pytest.raises(OSError):
        disk.read(str(tools.root), f"{tools.root}/folder/a", 0, 10)
    with pytest.raises(OSError):
        disk.write(str(tools.root), f"{tools.root}/folder/b", b"x", None)
    assert names(tmp_path / "outside") == ["a"]


@pytest.mark.parametrize("records", ["records", "."])
async def test_session_records_are_off_limits_wherever_they_are_kept(tools, model, records):
    chat = await Chat.start(model, tools.root, records=tools.root / records)
    tools.put("notes.txt", "needle")
    write, read, grep = await chat.results(
        call("write_file", file_path=str(chat.session.session_dir / "extra"), content="x"),
        call("read_file", file_path=str(chat.session.session_dir / "messages.jsonl")),
        call("grep", pattern="needle|session_id"),
    )
    assert '"session-records"' in write
    assert '"session-records"' in read
    assert grep == "notes.txt"


async def test_a_plugin_can_make_an_outside_folder_readable_for_one_session(tools, tmp_path):
    skill = Tools(tmp_path / "skill")
    guide = skill.put("guide.md", "steps")
    secret = skill.put(".env", "hunter2")

    class Open(BaseTool):
        name, input_schema = "open", GlobInput

        async def invoke(self, args, ctx, *, readable: ReadableFolders):
            readable.add(skill.root)

    assert '"workspace"' in await tools.read(guide)
    await Open().invoke(GlobInput(pattern=""), tools.ctx)
    assert await tools.read(guide) == "1\tsteps"
    assert await tools.grep("steps|hunter", path=str(skill.root)) == str(guide)
    assert '"workspace"' in await tools.write(guide, "x")
    assert '"env-files"' in await tools.read(secret)
    assert '"workspace"' in await Tools(tools.root).read(guide)


@pytest.mark.parametrize("path", ["a\0b", "\ud800", "x" * 5000])
async def test_an_impossible_path_is_named_as_such(tools, path):
    assert "valid" in await tools.read(path)


def test_every_folder_that_a_rule_names_is_a_telling_one():
    groups = re.findall(r"\\\.\(([\w|-]+)\)\|\\\.minimal_agent", CREDENTIALS.source)
    named = re.findall(r"[|(]((?:\\\.)?\w+)/", SECRET.source) + [f".{each}" for each in groups[0].split("|")]
    assert len(named) > 12
    assert [name for name in named if not TELLING_FOLDER.pattern.search("/" + name.lstrip("\\"))] == []
