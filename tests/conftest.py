import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["minimal_agent.testing.fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

FLEET = Path(__file__).parent / "plugins" / "store" / "fleet"
gc.set_threshold(20_000)
REAL_ENVIRONMENT = dict(os.environ)
# Real models stay cached, though each test gets a home of its own.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
# A background job starts with Ctrl-C ignored, and would pass that on to the processes under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def pip_env():
    """The variables from before a test's home was set, so that pip finds its index and its cache."""
    return {
        name: value for name, value in REAL_ENVIRONMENT.items() if not name.startswith(("LLM_", "OPENAI_"))
    }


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


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More workers than cores, since many tests wait for a server or a process."""
    return os.cpu_count() + 2


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a server stay with one worker: those of a file, and all of the fleet's."""
    for item in items:
        if item.path.is_relative_to(FLEET):
            item.add_marker(pytest.mark.fleet)
            item.add_marker(pytest.mark.xdist_group("fleet"))
        else:
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


def pytest_collection_finish():
    """The test modules import many large libraries, which each later collection would search again."""
    gc.freeze()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nCI skips nothing: install what the skipped tests need in .ci/run.", red=True)
        session.exitstatus = 1
