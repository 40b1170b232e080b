"""Keys from a command, headers from the settings, and what follows when a sign-in fails."""

# ruff: noqa: F811
import json
from pathlib import Path

import pytest

from minimal_agent import LLM, Agent, ConfigError
from minimal_agent.bus import CallFailed
from minimal_agent.config import Config, Layer
from minimal_agent.llm import BadRequestError, CredentialError, UnreachableError
from minimal_agent.testing import Raw
from minimal_agent_plugins.models import key_command
from tests.plugins.environment.support import all_die
from tests.plugins.models.anthropic.cloud import document
from tests.plugins.models.anthropic.test_clouds import cloud, connect  # noqa: F401
from tests.plugins.models.responses.support import HELLO

COUNTING = ["sh", "-c", "echo >> runs; echo key-$(grep -c '' runs)"]


def configured(own, cloned=None):
    layers = [Layer("user", {"llm": own}), Layer("project", {"llm": cloned or {}}, trusted=False)]
    return LLM.from_config(Config(layers))


def claude(server, **more):
    return {"backend": "anthropic", "model": "claude-x", "base_url": server.url, "max_retries": 0, **more}


async def test_a_commands_key_is_kept_until_refused_or_old(cloud, monkeypatch):
    Path.home().mkdir(exist_ok=True)
    llm = configured(claude(cloud, api_key_command=COUNTING))
    await llm.generate(HELLO)
    monkeypatch.setattr(key_command, "KEEP_SECONDS", 0)
    cloud.queued = [document({"error": {"message": "expired"}}, 401)]
    await llm.generate(HELLO)
    await llm.generate(HELLO)
    assert [each.headers["authorization"][-5:] for each in cloud.seen] == ["key-1", "key-1", "key-2", "key-3"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["sh", "-c", "echo hunter; echo hunter >&2; exit 3"], "exit status 3"),
        (["echo", "hunter", "two"], "the key alone"),
        (["cat hunter"], "items of a list"),
    ],
)
async def test_a_failed_command_shows_no_secret(cloud, command, words):
    with pytest.raises(CredentialError, match=words) as caught:
        await configured(claude(cloud, api_key_command=command)).generate(HELLO)
    assert "hunter" not in str(caught.value) and not cloud.seen


async def test_a_commands_time_limit_ends_its_children_too(monkeypatch):
    monkeypatch.setattr(key_command, "WAIT_SECONDS", 2)
    with pytest.raises(UnreachableError):
        key_command.KeyCommand(["sh", "-c", "sleep 600 & echo $! > child; wait"])()
    await all_die([int((Path.home() / "child").read_text())])


async def test_a_class_sends_its_headers_and_errors_mask_them(cloud):
    own = claude(cloud, api_key="k", default_headers={"x-team": "hunter-team"})
    cloud.queued = [document({"error": {"message": "No such team: hunter-team"}}, 400)]
    with pytest.raises(BadRequestError, match=r"No such team: \*\*\*"):
        await configured({"models": {"standard": own}}).generate(HELLO)
    assert cloud.seen[0].headers["x-team"] == "hunter-team"


@pytest.mark.parametrize("setting", [{"api_key_command": ["true"]}, {"default_headers": {"x-team": "a"}}])
def test_an_untrusted_file_neither_sets_nor_redirects_them(cloud, setting):
    own = {"backend": "localhost", "model": "m", "base_url": cloud.url}
    endpoint = configured(own, setting).endpoint
    assert not endpoint.key_function and not endpoint.headers
    for cloned in ({"base_url": f"{cloud.url}/other"}, {"backend": "groq"}):
        with pytest.raises(ConfigError, match="minimal-agent trust"):
            configured({"models": {"standard": own | setting}}, {"models": {"standard": cloned}})


@pytest.mark.parametrize(
    ("status", "code", "kind"),
    [(502, "server_error", UnreachableError), (403, "access_denied", CredentialError)],
)
async def test_a_token_services_status_and_code_are_told(cloud, monkeypatch, status, code, kind):
    monkeypatch.setattr("time.sleep", lambda _: None)  # the library's own retries
    cloud.token_refusal = document({"error": code, "error_description": "hunter"}, status)
    with pytest.raises(kind, match=f"HTTP {status}, {code}") as caught:
        await connect(cloud, "vertex").generate(HELLO)
    assert "hunter" not in str(caught.value) and "gcloud" not in str(caught.value)


async def test_a_failed_sign_in_passes_to_a_fallback_that_is_named(model):
    model.add("Done.")
    spare, events = model.llm("spare"), []
    agent = Agent(model.llm(api_key=lambda: "", fallbacks=[spare]))
    session = await agent.create_session()
    session.scope.bus.listen(events.append)
    result = await agent.ask("Go.", session=session)
    assert (result.model, result.backend) == ("spare", spare.backend)
    assert [each.fallback for each in events if isinstance(each, CallFailed)] == [f"spare on {spare.backend}"]


def test_the_commands_say_who_answered(cli, model):
    model.add(document({"error": {"message": "No credit"}}, 402), "Done.")
    Path("minimal_agent.toml").write_text('[llm]\nfallbacks = ["spare"]\n')
    done = cli("run", "Go.", "--json")
    report = json.loads(done.stdout)
    assert report["model"] == "spare" and "Trying spare on " in done.stderr
    assert f"spare ({report['backend']})" in cli("sessions", "show", report["session_id"]).stdout


@pytest.mark.parametrize("status", [200, 400])
async def test_secrets_in_an_unexpected_body_are_not_stored(model, workspace, status):
    body = (
        f"<R><SecretAccessKey>hunter/a+b</SecretAccessKey><SessionToken>hunter{'x' * 5000}</SessionToken></R>"
    )
    model.add(Raw(body.encode(), status))
    with pytest.raises(BadRequestError, match="SecretAccessKey") as caught:
        await Agent(model.llm()).ask("Go.")
    stored = [path.read_bytes() for path in workspace.rglob("*.jsonl")]
    assert stored and not any(b"hunter" in each for each in stored) and "hunter" not in str(caught.value)
