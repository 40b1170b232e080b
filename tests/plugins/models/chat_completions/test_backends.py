import openai
import pytest

from minimal_agent import LLM, ConfigError
from tests.plugins.models.chat_completions.support import ask, connect

AMBIENT = {
    "OPENAI_API_KEY": "ambient-key",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: ambient-header\nAuthorization: Bearer ambient-auth",
}


@pytest.mark.parametrize(
    ("backend", "url"),
    [
        ("openai", "https://api.openai.com/v1/"),
        ("openrouter", "https://openrouter.ai/api/v1/"),
        ("anthropic", "https://api.anthropic.com/v1/"),
    ],
)
def test_a_hosted_backend_knows_its_address_and_needs_its_key(backend, url):
    raw = connect(backend=backend, api_key="k").raw
    assert isinstance(raw, openai.AsyncOpenAI)
    assert str(raw.base_url) == url
    with pytest.raises(ConfigError, match=f"{backend.upper()}_API_KEY"):
        connect(backend=backend, api_key=" ")


@pytest.mark.parametrize(
    "url", [None, " ", "localhost:8080/v1", "ftp://localhost", "http://", "http://localhost:x", "http://[::1"]
)
def test_a_missing_or_malformed_base_url_says_what_to_set(url):
    with pytest.raises(ConfigError, match="LLM_BACKEND_BASE_URL"):
        connect(url)


@pytest.mark.parametrize(
    "settings", [{"api_key": "secret\nx"}, {"api_key": "“secret”"}, {"headers": {"a": "secret\r\nb: c"}}]
)
def test_what_cannot_be_a_header_is_refused_without_being_shown(model, settings):
    with pytest.raises(ConfigError) as caught:
        connect(model.url, **settings)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("key", [None, "own"])
async def test_openai_variables_reach_no_other_backend(model, monkeypatch, key):
    for name, value in {**AMBIENT, "OPENAI_BASE_URL": model.url + "/ambient"}.items():
        monkeypatch.setenv(name, value)
    model.add("ours", "raw", "copied")
    connection = connect(model.url, "openrouter" if key else "localhost", api_key=key)
    await ask(connection)
    for client in (connection.raw, connection.raw.with_options(timeout=5)):
        await client.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
    assert "ambient" not in str(model.headers)
    assert model.headers[0].get("authorization") == f"Bearer {key or 'not-needed'}"
    assert "ambient" not in str(connect(backend="anthropic", api_key="k").raw.base_url)


async def test_the_openai_backend_follows_openai_variables(model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    connection = LLM("m", api_key=" k\n").connection
    assert str(connection.raw.base_url) == model.url + "/"
    model.add("ok")
    await ask(connection)
    assert (model.headers[0]["authorization"], model.headers[0]["openai-organization"]) == ("Bearer k", "org")


async def test_only_openrouter_is_told_the_site_and_the_app(model):
    model.add("ok", "ok")
    for backend in ("openrouter", "anthropic"):
        await ask(connect(model.url, backend, api_key="k", site_url="https://a.example", app_name="My café"))
    told, untold = ((headers.get("http-referer"), headers.get("x-title")) for headers in model.headers)
    assert told == ("https://a.example", "My caf%C3%A9")
    assert untold == (None, None)


async def test_an_authorization_header_stands_in_for_the_key(model):
    model.add("ok")
    await ask(connect(model.url, "openai", headers={"Authorization": "Token t"}))
    assert model.headers[0]["authorization"] == "Token t"
