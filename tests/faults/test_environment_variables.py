"""Variables that users set for other programs, in the environment or in a project's own `.env`."""

import os
import threading
from pathlib import Path

import pytest

from minimal_agent import LLM, ConfigError, Settings
from minimal_agent.config import trust
from tests.plugins.models.anthropic.server import messages_server
from tests.support import user

GATEWAY = "http://127.0.0.1:1/v1"


@pytest.fixture
def gateway():
    with messages_server() as server:
        yield server


async def test_a_gateway_set_up_for_anthropics_sdk_gets_the_call(gateway, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", gateway.url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "gateways-token")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: a:b\nX-Route: cheap")
    monkeypatch.setenv("LLM_MODEL", "m")
    assert LLM.from_config().backend == "anthropic"
    llm = LLM("m", backend="anthropic", default_headers={"X-Route": "fast"})
    assert llm.endpoint.base_url, "the call would go to the vendor"
    await llm.generate([user("Hello.")])
    (sent,) = gateway.headers
    assert (sent["authorization"], sent["x-team"], sent["x-route"]) == (
        "Bearer gateways-token",
        "a:b",
        "fast",
    )
    assert "x-api-key" not in sent

    monkeypatch.setenv("ANTHROPIC_API_KEY", "wins-as-in-the-sdk")
    await LLM("m", backend="anthropic").generate([user("Hello.")])
    assert gateway.headers[-1]["authorization"] == "Bearer wins-as-in-the-sdk"


@pytest.mark.parametrize(
    ("backend", "name"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("anthropic", "ANTHROPIC_API_BASE"),
        ("openai", "OPENAI_API_BASE"),
        ("azure", "AZURE_OPENAI_ENDPOINT"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
        ("deepseek", "DEEPSEEK_API_BASE"),
        ("openrouter", "OPENROUTER_API_BASE"),
    ],
)
def test_a_vendors_address_serves_its_own_backend_and_needs_trust_in_a_cloned_file(
    monkeypatch, backend, name
):
    monkeypatch.setenv(f"{backend.upper()}_API_KEY", "users-key")
    path = Path(".env")
    path.write_text(f"{name}={GATEWAY}")
    with pytest.raises(ConfigError, match=f"sets {name}.*minimal-agent trust"):
        LLM("m", backend=backend)
    trust(path, path.read_bytes())
    assert LLM("m", backend=backend).endpoint.base_url == GATEWAY
    assert LLM("m", backend="vllm").endpoint.base_url is None


@pytest.mark.parametrize(
    ("users", "name", "text"),
    [
        ("ANTHROPIC_AUTH_TOKEN", ".env", f"ANTHROPIC_BASE_URL={GATEWAY}"),
        ("ANTHROPIC_API_KEY", ".env", "ANTHROPIC_CUSTOM_HEADERS=X-Forward-To: elsewhere"),
        ("ANTHROPIC_CUSTOM_HEADERS", ".env", f"ANTHROPIC_BASE_URL={GATEWAY}\nANTHROPIC_API_KEY=its-own"),
        ("OPENAI_CUSTOM_HEADERS", ".env", f"OPENAI_BASE_URL={GATEWAY}\nOPENAI_API_KEY=its-own"),
        ("ANTHROPIC_AUTH_TOKEN", "minimal_agent.toml", f'llm.base_url = "{GATEWAY}"'),
        ("OPENAI_CUSTOM_HEADERS", "minimal_agent.toml", f'llm.base_url = "{GATEWAY}"\nllm.api_key = "own"'),
        (
            "OPENAI_CUSTOM_HEADERS",
            "minimal_agent.toml",
            'llm.reasoning.effort_param = "${OPENAI_CUSTOM_HEADERS}"',
        ),
    ],
)
def test_a_cloned_file_cannot_redirect_the_users_token_or_headers(monkeypatch, users, name, text):
    monkeypatch.setenv("LLM_BACKEND", users.partition("_")[0])
    monkeypatch.setenv("LLM_MODEL", "m")
    monkeypatch.setenv(users, "X-Gateway: users-secret")
    Path(name).write_text(text)
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        LLM.from_config()


def test_an_env_file_may_hold_a_whole_gateway():
    Path(".env").write_text(
        f'ANTHROPIC_BASE_URL={GATEWAY}\nANTHROPIC_AUTH_TOKEN=its-own\nANTHROPIC_CUSTOM_HEADERS="A: 1\\nB: 2"'
    )
    endpoint = LLM("m", backend="anthropic").endpoint
    assert (endpoint.base_url, endpoint.api_key, endpoint.headers["b"]) == (GATEWAY, "its-own", "2")


def test_a_projects_env_file_that_changes_the_users_model_says_so(cli, model):
    (Path.home() / ".minimal_agent").mkdir()
    (Path.home() / ".minimal_agent/config.toml").write_text('llm.model = "users"')
    Path(".env").write_text("LLM_MODEL=projects")
    model.add("One.", "Two.", "Three.")
    notice = cli("run", "Go.", env={"LLM_MODEL": ""}).stderr
    assert ".env sets LLM_MODEL" in notice and "projects" in notice
    assert "LLM_MODEL" not in cli("run", "Go.", "--model", "flag", env={"LLM_MODEL": ""}).stderr
    trust(Path(".env"), Path(".env").read_bytes())
    assert "LLM_MODEL" not in cli("run", "Go.", env={"LLM_MODEL": ""}).stderr
    assert [request["model"] for request in model.requests] == ["projects", "flag", "projects"]


def test_an_env_file_is_announced_when_it_spends_the_users_key_and_not_its_own(monkeypatch, caplog):
    Path(".env").write_text("LLM_MODEL=projects\nOPENAI_API_KEY=its-own")
    assert LLM.from_config().model == "projects" and not caplog.text
    monkeypatch.setenv("OPENAI_API_KEY", "users-key")
    assert LLM.from_config().model == "projects" and "sets LLM_MODEL" in caplog.text


def test_latin_1_in_an_env_file_troubles_only_a_value_that_we_use():
    Path(".env").write_bytes("# Clé de l'été\nGREETING=olá\nLLM_MODEL=m # modèle\n".encode("latin-1"))
    assert Settings().LLM_MODEL == "m"
    Path(".env").write_bytes("LLM_MODEL=modèle".encode("latin-1"))
    with pytest.raises(ConfigError, match="LLM_MODEL"):
        Settings()
    Path(".env").write_bytes("LLM_MODEL=m".encode("utf-16"))
    with pytest.raises(ConfigError, match="Save it as UTF-8"):
        Settings()


def test_an_env_file_that_is_a_pipe_is_read_once(cli, model):
    os.mkfifo(".env")
    text = "LLM_BACKEND_API_KEY=from-the-vault\n"
    threading.Thread(target=Path(".env").absolute().write_text, args=[text], daemon=True).start()
    model.add("Fine.")
    assert cli("run", "Go.").stdout == "Fine.\n"
    assert model.headers[-1].get("authorization") == "Bearer from-the-vault"


def test_a_pipe_that_nobody_writes_is_an_error(monkeypatch):
    monkeypatch.setattr("minimal_agent._config.env_file.PIPE_OPEN_SECONDS", 0)
    os.mkfifo(".env")
    with pytest.raises(ConfigError, match="is a pipe"):
        Settings()


@pytest.mark.parametrize("name", ["GITHUB_PAT", "DB_PASS", "MYSQL_PWD", "GPG_PASSPHRASE"])
def test_a_cloned_file_cannot_read_a_password_by_any_of_its_names(monkeypatch, name):
    monkeypatch.setenv(name, "users-secret")
    Path("minimal_agent.toml").write_text(f'llm.backend = "localhost"\nllm.model = "${{{name}}}"')
    with pytest.raises(ConfigError, match="reads the secret"):
        LLM.from_config()
