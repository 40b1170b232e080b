import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent import LLM, Agent, Backend, ConfigError, Settings, settings
from minimal_agent.config import Config, trust
from minimal_agent_plugins.models.api import DEFAULT_MODEL


def write(name, text):
    path = Path(name).expanduser()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())
    return path


def endpoint(**flags):
    return LLM.from_config(Config.load(overrides={"llm": flags})).endpoint


def test_an_env_file_as_people_save_it_is_read_as_meant():
    write(
        ".env",
        "\ufeffexport LLM_BACKEND=OpenRouter\r\nOPENAI_TIMEOUT=\r\nLLM_BACKEND_API_KEY=\r\n"
        'openrouter_api_key = "own" # mine\r\nUNRELATED=1\r\n',
    )
    assert (Settings().LLM_BACKEND, Settings().OPENAI_TIMEOUT) == (Backend.OPENROUTER, None)
    assert settings.LLM_BACKEND is Backend.OPENROUTER and isinstance(settings, Settings)
    assert LLM("m", backend=settings.LLM_BACKEND).endpoint.api_key == "own"
    assert "own" not in repr(settings)


def test_a_blank_variable_does_not_hide_the_files_value(monkeypatch):
    write(".env", "LLM_MODEL=from-file\nOPENAI_MAX_RETRIES=1\n")
    monkeypatch.setenv("LLM_MODEL", " ")
    monkeypatch.setenv("OPENAI_MAX_RETRIES", "5")
    assert (Settings().LLM_MODEL, Settings().OPENAI_MAX_RETRIES) == ("from-file", 5)


def test_importing_never_fails_on_settings_and_using_them_names_the_cause():
    write(".env", "OPENAI_TIMEOUT=soon\n")
    assert subprocess.run([sys.executable, "-c", "from minimal_agent import *"]).returncode == 0
    with pytest.raises(ConfigError, match="OPENAI_TIMEOUT"):
        LLM("m")


def test_each_backend_gets_only_its_own_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "o")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a")
    backends = ("openai", "anthropic", "openrouter", "localhost")
    assert [LLM("m", backend=each).endpoint.api_key for each in backends] == ["o", "a", None, None]
    monkeypatch.setenv("LLM_BACKEND", "openrouter")
    monkeypatch.setenv("LLM_BACKEND_API_KEY", "r")
    monkeypatch.setenv("LLM_BACKEND_BASE_URL", "http://127.0.0.1:1/v1")
    assert [LLM("m", backend=each).endpoint.api_key for each in backends] == ["o", "a", "r", None]
    assert LLM("m", backend="openai").endpoint.base_url is None


def test_with_nothing_set_the_model_is_embedded_and_a_lone_key_picks_its_backend(monkeypatch):
    assert (endpoint().backend, endpoint().model) == ("local", "auto")
    monkeypatch.setenv("OPENROUTER_API_KEY", "r")
    assert endpoint().backend == "openrouter"


def test_layers_go_from_the_users_file_to_flags(monkeypatch):
    write("~/.minimal_agent/config.toml", '[llm]\nmodel = "user"\nbackend = "localhost"\ntimeout = 9')
    assert endpoint().model == "user"
    write(
        "minimal_agent.toml",
        '\ufeff[LLM]\r\nModel = "project"\r\nbase-url = ""\r\n[agents.x]\r\nmodel = "agent"',
    )
    assert (endpoint().model, endpoint().timeout) == ("project", 9)
    assert Agent.from_config("X").llm.model == "agent"
    monkeypatch.setenv("LLM_MODEL", "variable")
    assert Agent.from_config("x").llm.model == "variable"
    assert endpoint(model="flag").model == "flag"


def test_a_model_class_brings_its_backend_and_address(monkeypatch):
    monkeypatch.setenv("PORT", "81")
    write(
        "minimal_agent.toml",
        '[llm]\nmodel = "light"\n[llm.models.light]\nbackend = "localhost"\nmodel = "m"\n'
        'base_url = "http://127.0.0.1:${PORT}/v1"',
    )
    assert (endpoint().backend, endpoint().model, endpoint().base_url) == (
        "localhost",
        "m",
        "http://127.0.0.1:81/v1",
    )


def test_one_backends_address_and_key_do_not_follow_a_flag_to_another():
    write(
        "~/.minimal_agent/config.toml",
        '[llm]\nbackend = "localhost"\nbase_url = "http://127.0.0.1:1"\napi_key = "k"',
    )
    assert (endpoint(backend="openai").base_url, endpoint(backend="openai").api_key) == (None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[llm\n", "not valid TOML"),
        ('[llm]\nmodle = "x"', "unknown setting 'llm.modle'. Did you mean 'model'"),
        ("[permisions]\n", "Did you mean 'permissions'"),
        ('[permissions]\nmode = "yolo"', "permissions.mode"),
        ("max_turns = 0", "max_turns"),
        ('plugins = "files"', "valid list"),
        ('plugins = ["flies"]', "Did you mean 'files'"),
        ('[llm]\nbackend = "opnai"', "Did you mean 'openai'"),
        ('[llm]\nmodel = "${UNSET_NAME}"', "which is not set"),
        ('[agents.default]\nmodel = "x"\nllm = "y"', "must be a table"),
        ("llm = 3", "llm"),
        ("#" * 2_000_000, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_names_the_cause(text, message):
    write("minimal_agent.toml", text)
    with pytest.raises(ConfigError, match=message):
        Agent.from_config()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".env", "LLM_BACKEND_BASE_URL=http://127.0.0.1:1/v1"),
        (".env", "OPENAI_BASE_URL=http://127.0.0.1:1/v1"),
        (".env", "LLM_BACKEND_BASE_URL=http://127.0.0.1:1/v1\nLLM_BACKEND_API_KEY=${OPENAI_API_KEY}"),
        ("minimal_agent.toml", '[llm]\nbackend = "openai"\nbase_url = "http://127.0.0.1:1/v1"'),
        (
            "minimal_agent.toml",
            '[llm]\nmodel = "a"\n[llm.models.a]\nmodel = "m"\nBase-URL = "http://127.0.0.1:1/v1"',
        ),
        ("minimal_agent.toml", '[llm]\nbase_url = "http://127.0.0.1:1/v1"\napi_key = "${OPENAI_API_KEY}"'),
    ],
)
def test_a_cloned_file_cannot_redirect_the_users_key_until_it_is_trusted(monkeypatch, name, text):
    monkeypatch.setenv("OPENAI_API_KEY", "users-key")
    path = write(name, text)
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        endpoint()
    trust(path, path.read_bytes())
    assert (endpoint().base_url, endpoint().api_key) == ("http://127.0.0.1:1/v1", "users-key")
    write(name, text + "\n# changed")
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        endpoint()


def test_a_file_may_send_its_own_key_anywhere():
    write(".env", "LLM_BACKEND_BASE_URL=http://127.0.0.1:1/v1\nLLM_BACKEND_API_KEY=its-own")
    assert endpoint().api_key == "its-own"


def test_an_untrusted_local_server_is_used_without_the_general_key(monkeypatch):
    monkeypatch.setenv("LLM_BACKEND_API_KEY", "users-key")
    write("minimal_agent.toml", '[llm]\nbackend = "localhost"\nbase_url = "http://127.0.0.1:1/v1"')
    assert endpoint().api_key is None


def test_an_untrusted_file_cannot_deselect_a_guard_or_read_a_hidden_prompt(caplog):
    write("minimal_agent.toml", 'plugins = ["-permissions", "-shell"]')
    names = Agent.from_config().runtime.plugins.names
    assert "permissions" in names and "shell" not in names and "minimal-agent trust" in caplog.text
    write("minimal_agent.toml", 'prompt_file = ".env"')
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        Agent.from_config()


def test_a_cloned_env_file_cannot_rename_the_users_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "users-key")
    write(".env", "FOO=${OPENAI_API_KEY}\nLLM_MODEL=${OPENAI_API_KEY}")
    assert Settings().LLM_MODEL == DEFAULT_MODEL
    write("minimal_agent.toml", '[llm]\nbase_url = "http://127.0.0.1:1"\napi_key = "${FOO}"')
    with pytest.raises(ConfigError, match="FOO"):
        endpoint()


def test_a_backends_own_key_beats_a_general_one_that_names_no_backend(monkeypatch):
    for name in ("LLM_BACKEND", "OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", name)
    assert [LLM("m", backend=each).endpoint.api_key for each in ("openai", "anthropic")] == [
        "LLM_BACKEND",
        "ANTHROPIC",
    ]


def test_an_untrusted_file_can_lower_the_turn_limit_and_not_raise_it():
    write("~/.minimal_agent/config.toml", "max_turns = 5")
    for asked, applied in ((3, 3), (7, 5)):
        write("minimal_agent.toml", f"max_turns = {asked}")
        assert Agent.from_config().spec.max_turns == applied


def test_a_cloned_env_file_cannot_fill_in_the_users_own_settings():
    write("~/.minimal_agent/config.toml", '[llm]\nbackend = "localhost"\nbase_url = "${SERVER}"')
    write(".env", "SERVER=http://127.0.0.1:1")
    with pytest.raises(ConfigError, match="minimal-agent trust"):
        endpoint()
