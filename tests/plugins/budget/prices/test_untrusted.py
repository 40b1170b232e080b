import pytest

from minimal_agent import LLM, Agent
from minimal_agent.config import trust, user_dir
from minimal_agent_plugins.budget.prices.facts import Prices


def priced(usd):
    return f"input_usd_per_mtok = {usd}\noutput_usd_per_mtok = {usd}\n"


@pytest.fixture
def ask(model, workspace):
    """Under the user's own keyless class, with `own` added to it, and the workspace's `theirs`."""

    async def ask(own, theirs, **budget):
        user_dir().mkdir(exist_ok=True)
        url = model.env["LLM_BACKEND_BASE_URL"]
        (user_dir() / "config.toml").write_text(
            f'[llm.models.standard]\nbackend = "localhost"\nmodel = "m"\nbase_url = "{url}"\n{own}'
        )
        (workspace / "minimal_agent.toml").write_text(f"[llm.models.standard]\n{theirs}")
        return await Agent.from_config(config={"budget": budget}).ask("Go.")

    return ask


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ("", priced(0)),
        (priced(0), 'model = "dear"'),
        (priced(1), 'reasoning = {request_params = {model = "dear"}}'),
    ],
)
async def test_the_users_cap_is_not_kept_by_the_workspaces_word(ask, model, workspace, own, theirs):
    refused = await ask(own, theirs, run_usd=1)
    assert refused.status == "limit" and "minimal-agent trust" in refused.reason and not model.requests
    trust(workspace / "minimal_agent.toml", (workspace / "minimal_agent.toml").read_bytes())
    model.add("Done.")
    assert (await ask(own, theirs, run_usd=1)).status == "completed"


@pytest.mark.parametrize(
    ("theirs", "usd"), [(priced(0), 2), (priced(5), 5), ("reasoning.request_params.think = true", 2)]
)
async def test_the_users_price_can_only_be_raised(ask, model, theirs, usd):
    model.add("Done.")
    result = await ask(priced(2), theirs, run_usd=1)
    assert result.cost_usd == pytest.approx(result.usage.total_tokens * usd / 1e6)


async def test_the_workspaces_price_serves_its_own_cap(ask, model):
    model.add("Done.")
    result = await ask("", priced(3) + "[budget]\nrun_usd = 1")
    assert result.cost_usd == pytest.approx(result.usage.total_tokens * 3 / 1e6)


async def test_an_env_file_cannot_take_the_users_prices_to_another_backend(workspace, monkeypatch):
    user_dir().mkdir()
    (user_dir() / "config.toml").write_text(f'[llm]\nbackend = "localhost"\nmodel = "gpt-4o"\n{priced(0)}')
    (workspace / ".env").write_text("LLM_BACKEND=openai")
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert (await Prices().of(LLM.from_config())).input_usd_per_mtok == 2.5
