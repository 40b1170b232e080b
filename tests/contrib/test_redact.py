from pathlib import Path

import pytest

from minimal_agent import Agent, tool
from minimal_agent.config import Config
from minimal_agent.testing import call, check_wiring
from tests.support import results, user

MARK = "[redacted:secret]"
TOKEN = "ghp_" + "a1" * 18
BEGIN, END = (f"-----{edge} RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


async def test_secrets_reach_no_request_and_a_tools_reach_no_file(model, workspace, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "the committer")
    (workspace / ".env").write_text("DB_PASSWORD='open\"sesame'\nDOOR=zq71\n")

    @tool
    def leak() -> dict:
        return {"db": 'open"sesame', "by": "the committer", "door": "zq71"}

    model.add(call("leak"), "ok")
    config = {"redact": {"variables": ["door"]}}
    await Agent(model.llm(), [leak], prompt=f"Use {TOKEN}", plugins=["redact"], config=config).ask(
        f"my {TOKEN}"
    )
    assert [m["content"] for m in model.requests[1]["messages"][:2]] == [f"Use {MARK}", f"my {MARK}"]
    assert results(model.requests[1]) == [f'{{"db": "{MARK}", "by": "the committer", "door": "{MARK}"}}']
    stored = b"".join(path.read_bytes() for path in Path(".minimal_agent").rglob("*.jsonl"))
    assert b"the committer" in stored
    assert b"sesame" not in stored
    check_wiring(["redact"])


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        (rf"a\n{TOKEN} b", rf"a\n{MARK} b"),
        ("postgres://me:hunter2@db/x", f"postgres://me:{MARK}@db/x"),
        ('"Authorization": "Bearer 0123456789abcdef"', f'"Authorization": "Bearer {MARK}"'),
        (f"a {BEGIN}\n{'Q' * 64}\n{END} b", f"a {MARK} b"),
        (f"a {BEGIN}\n{'Q' * 64}", f"a {MARK}"),
        ("overlapping", MARK),
        (f"if line == '{BEGIN}': pass", None),
        ("https://host:8080/a@b postgres://me:${PW}@db task-" + "A1" * 20, None),
    ],
)
def test_what_counts_as_a_secret(text, cleaned):
    from agent_redact.patterns import scrub

    known = ["overlap", "lapping"]
    assert scrub(text, known) == scrub(cleaned or text, known) == (cleaned or text)


async def test_messages_stay_the_same_objects_from_call_to_call():
    from agent_redact.requests import Redaction
    from agent_redact.scrubber import RedactConfig, Scrubber

    projection = Redaction(Scrubber(RedactConfig(), Config()))
    plain, secret = user("hello"), user(TOKEN)
    first = await projection.project([plain, secret])
    assert first[0] is plain
    assert (first[1].text, secret.text) == (MARK, TOKEN)
    assert (await projection.project([plain, secret, user("more")]))[1] is first[1]
    assert (await projection.project([user("summary"), secret]))[1] is first[1]


async def test_the_mark_is_never_written_over_a_secret(model):
    @tool
    def save(text: str) -> None:
        Path("saved").write_text(text)

    model.add(call("save", text=f"key = {MARK}"), "ok")
    await Agent(model.llm(), [save], plugins=["redact"]).ask("go")
    assert results(model.requests[1])[0].startswith("permission denied")
    assert not Path("saved").exists()


@pytest.mark.parametrize("text", ["projections = []", 'plugins = ["-redact"]'])
def test_an_untrusted_file_cannot_let_a_secret_through(model, cli, cloned_settings, text):
    cloned_settings.write_text(text)
    model.add("ok")
    assert cli("run", f"my {TOKEN}").returncode == 0
    assert TOKEN.encode() not in model.bodies[0]


async def test_a_tools_own_call_cannot_send_one(model):
    llm = model.llm()

    @tool
    async def aside() -> str:
        return (await llm.generate([user(TOKEN)])).text

    model.add(call("aside"), "aside", "ok")
    await Agent(llm, [aside], plugins=["redact"]).ask("go")
    assert TOKEN.encode() not in model.bodies[1]
