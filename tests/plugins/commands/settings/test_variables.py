import pytest

from minimal_agent import Agent, ConfigError
from minimal_agent.config import Config
from minimal_agent_plugins.budget.config import BudgetConfig


def daily_usd(**options):
    return Config.load(**options).table("budget", BudgetConfig).daily_usd


def test_a_variable_sets_a_key_over_the_files_and_under_the_flags(workspace, monkeypatch):
    (workspace / "minimal_agent.toml").write_text("[budget]\ndaily_usd = 1")
    monkeypatch.setenv("MINIMAL_AGENT_BUDGET__DAILY_USD", " ")
    assert daily_usd() == 1
    monkeypatch.setenv("MINIMAL_AGENT_BUDGET__DAILY_USD", "2")
    assert (daily_usd(), daily_usd(overrides={"budget": {"daily_usd": 3}})) == (2, 3)


def test_a_cloned_env_file_sets_none(workspace):
    (workspace / ".env").write_text("MINIMAL_AGENT_BUDGET__DAILY_USD=2")
    assert daily_usd() is None


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("MINIMAL_AGENT_BUDGET__DAYLY_USD", "2")
    with pytest.raises(ConfigError, match=r"the environment: .*dayly_usd.*'daily_usd'"):
        Agent.from_config()
