import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from minimal_agent.testing import ModelServer, PluginSite

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Real models stay cached, though each test gets a home of its own.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))


@pytest.fixture(autouse=True)
def workspace(tmp_path_factory, monkeypatch):
    """An empty working directory and home, with none of the user's keys."""
    root = tmp_path_factory.mktemp("test")
    for name in ("home", "workspace"):
        (root / name).mkdir()
    for name in os.environ:
        if re.match(r"LLM_|OPENAI_|MINIMAL_AGENT_|SESSIONS_DIR|OTEL_|.*_API_KEY$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(root / "home"))
    monkeypatch.chdir(root / "workspace")
    return root / "workspace"


@pytest.fixture
def model():
    """A scripted model on loopback. The test fails if its script is not used up."""
    with ModelServer() as server:
        yield server


@pytest.fixture
def site(tmp_path):
    with PluginSite(tmp_path / "site") as folder:
        yield folder


@pytest.fixture
def cli(model):
    """Runs the real command, pointed at `model`."""

    def run(*args, input="", env=None):
        command = [sys.executable, "-m", "minimal_agent", *map(str, args)]
        variables = {**os.environ, **model.env, **(env or {})}
        return subprocess.run(
            command, input=input, env=variables, capture_output=True, text=True, timeout=100
        )

    return run


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nCI skips nothing: install what the skipped tests need in .ci/run.", red=True)
        session.exitstatus = 1
