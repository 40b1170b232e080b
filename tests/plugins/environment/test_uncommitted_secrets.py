"""Secrets that git holds though they are not committed, and files of credentials."""

import asyncio
from pathlib import Path

import pytest

from tests.plugins.environment.test_ordinary_work import repository, session  # noqa: F401
from tests.plugins.environment.test_sandbox import host, put
from tests.support import until

pytestmark = pytest.mark.usefixtures("repository")
SECRET = "MODE=test\nDB_PASSWORD=CANARY2\nOTHER=plain words\n"
CREDENTIAL_FILES = """credentials.json secrets.yaml secrets.prod.yml Secrets.toml credentials.json.bak
token.json gcp-credentials.json client_secret_1.apps.json serviceAccountKey.json terraform.tfstate.backup"""
ORDINARY = """secrets.py credentials.ts secrets.md secrets.example.yaml credentials.schema.json tokens.json
chart/templates/secret.yaml serviceaccount.yaml node_modules/a/credentials.json"""


@pytest.mark.parametrize("name", [".env.production", ".env.test"])
async def test_a_staged_secret_is_withheld_and_is_committed_as_staged(workspace, name):
    put(name, SECRET)
    host("git add -A")
    async with session(workspace) as run:
        for command in (f"cat {name}", "git diff --cached", f"git show :{name} | cut -d= -f2 | head -2"):
            said = await run(command)
            assert "CANARY2" not in said and "plain words" not in said and "[secret withheld]" in said
            assert "sandbox hides" not in said
        assert ("MODE=test" in await run(f"cat {name}")) == (name == ".env.test")
        assert host(f"git show :{name}") == SECRET
        assert "exit status" not in await run("echo new > code.py; git add -A; git commit -m all")
        said = await run(f"git show; cat {name}") + await run(tool="read_file", file_path=name)
        assert "+new" in said and "CANARY2" not in said and "plain words" not in said
    assert host(f"git show HEAD:{name}") == Path(name).read_text() == SECRET


async def test_a_staged_secret_stays_hidden_when_a_command_that_committed_it_is_cancelled(workspace):
    put(".env.production", SECRET)
    host("git add -A")
    async with session(workspace) as run:
        command = asyncio.create_task(run("git commit -qm all && touch committed; sleep 600"))
        await until(Path("committed").exists)
        command.cancel()
        await asyncio.wait([command])
    async with session(workspace) as run:
        assert "CANARY2" not in await run("cat .env.production")
        assert "env-files" in await run(tool="read_file", file_path=".env.production")


async def test_a_staged_secret_that_the_user_commits_is_open(workspace):
    put(".env.production", SECRET)
    host("git add -A")
    async with session(workspace) as run:
        assert "CANARY2" not in await run("cat .env.production")
        host("git commit -qm mine")
        assert await run("cat .env.production") == SECRET.strip()


@pytest.mark.parametrize("then", ["git stash apply", "true"])
async def test_a_stashed_secret_is_withheld_and_the_stash_is_kept(workspace, then):
    put(".env.production", SECRET)
    put(".env.test", "TOKEN=CANARY3\n")
    put("code.py", "stashed\n")
    host(f"git stash -u; {then}")
    async with session(workspace) as run:
        said = await run("git stash show -p -u")
    assert "+stashed" in said and "CANARY" not in said and "plain words" not in said
    assert host("git show stash^3:.env.production") == SECRET


async def test_a_hidden_files_secrets_are_withheld_from_any_output_and_its_settings_are_not(workspace):
    put(".env", "STAGE=production\nDB_PASSWORD=postgres\nAPI_KEY='CANARY-two'\nDB=pg://me:CANARY3@db/x\n")
    put("app.log", "production postgres CANARY-two CANARY3\n")
    async with session(workspace) as run:
        said = await run("cat app.log")
        assert said.startswith("production postgres [secret withheld] [secret withheld]\n")
        # The gap in a long output falls inside a value.
        said = await run("printf '%14993s'; printf CANARY-two; printf '%40000s' end")
        assert "left out" in said and "CANARY" not in said


async def test_files_of_credentials_are_protected_until_committed(workspace):
    secrets, ordinary = CREDENTIAL_FILES.split(), ORDINARY.split()
    for name in (*secrets, *ordinary):
        put(name, "needle\n")
    async with session(workspace) as run:
        found = await run(tool="grep", pattern="needle")
        assert set(found.split()) | {ordinary[-1]} == set(ordinary)
        assert set((await run("grep -rl needle *")).partition("\n[")[0].split()) == set(ordinary)
        assert "credential-files" in await run(tool="read_file", file_path="secrets.yaml")
        host("git add secrets.yaml; git commit -qm open")
        assert "needle" in await run(tool="read_file", file_path="secrets.yaml")


async def test_a_committed_test_key_stays_open_when_the_model_moves_it(workspace):
    async with session(workspace) as run:
        await run("git mv tests checks")
        assert "test key" in await run("git commit -qm move; cat checks/certs/server.key")
        assert "test key" in await run(tool="read_file", file_path="checks/certs/server.key")
