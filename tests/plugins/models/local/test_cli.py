import json
import subprocess

import pytest

from minimal_agent_plugins.models.local.cache import DEFAULT, FALLBACK
from tests.evals.local_model import CLI, tools_that_ran
from tests.plugins.models.local import tiny


@pytest.fixture
def workspace(workspace):
    # On a busy machine, two threads can be far slower than one.
    (workspace / "minimal_agent.toml").write_text("[local]\nthreads = 1\n")
    return workspace


def run(workspace, *arguments):
    return subprocess.run(
        [CLI, "run", *arguments, "--json"],
        cwd=workspace,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_with_no_key_the_fallback_answers_and_its_session_resumes_offline(hub, workspace):
    hub.repos[FALLBACK.repo] = tiny.smollm3_files()
    first = run(workspace, "Hello")
    assert f"The hub refused {DEFAULT.repo}" in first.stderr
    session = json.loads(first.stdout)["session_id"]

    hub.stop()
    second = json.loads(run(workspace, "Again", "--session", session).stdout)
    assert second["session_id"] == session
    assert second["usage"]["completion_tokens"] > 0


@pytest.mark.parametrize(
    ("model", "status", "message"),
    [
        ("gone.gguf", 2, "There is no model file"),
        ("owner/refused", 2, "The hub refused owner/refused"),
        ("minimal_agent.toml", 1, "is not a GGUF file"),
    ],
)
def test_a_bad_model_is_one_message(model, status, message, hub, workspace):
    done = run(workspace, "Hello", "--backend", "local", "--model", model)
    [line] = done.stderr.splitlines()
    assert (done.returncode, message in line) == (status, True)


@pytest.mark.real_model
@pytest.mark.timeout(1800)
def test_a_real_model_calls_a_tool_and_answers_from_its_result(workspace):
    (workspace / "app").mkdir()
    (workspace / "app/crew.yaml").write_text("size: 9\nowner: marketing\n")
    model = ["--backend", "local", "--model", "HuggingFaceTB/SmolLM2-360M-Instruct"]
    done = run(workspace, "Who is the owner in app/crew.yaml?", *model)
    assert done.returncode == 0, done.stderr
    assert tools_that_ran(workspace) == ["read_file"]
    assert "marketing" in json.loads(done.stdout)["text"].lower()
