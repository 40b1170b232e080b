"""`stored/` has a session of each earlier default model, as that version wrote it, on the tiny weights."""

import json
import shutil
from pathlib import Path

import pytest

from minimal_agent import LLM, Agent, tool
from minimal_agent.audit import CallReader, Source
from minimal_agent_plugins.replay.api import assert_replays
from tests.plugins.models.local import tiny
from tests.plugins.models.local.test_cli import run

SMOLLM2 = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SETTINGS = "[local]\nthreads = 1\n[llm]\nmax_output_tokens = 8\n[budget]\nrun_tokens = 1000000\n"


@tool
def write_file(file_path: str, content: str) -> str:
    """Save a file."""
    return "Saved."


def restore(name, workspace):
    (workspace / "minimal_agent.toml").write_text(SETTINGS)
    stored = Path(__file__).parent / "stored" / name
    folder = (
        workspace
        / ".minimal_agent/sessions"
        / json.loads((stored / "session.json").read_text())["session_id"]
    )
    shutil.copytree(stored, folder)
    for file in (folder / "session.json", folder / "journal.jsonl"):
        file.write_text(file.read_text().replace('"/workspace"', json.dumps(str(workspace))))
    return folder


@pytest.mark.parametrize(
    ("name", "model"), [("smollm2", SMOLLM2), ("qwen3", "Qwen/Qwen3-4B-GGUF/Qwen3-4B-Q4_K_M.gguf")]
)
def test_it_resumes_on_its_own_model_with_no_flag(name, model, hub, tiny_gguf, workspace):
    hub.repos[SMOLLM2] = tiny.source_files()
    hub.repos["Qwen/Qwen3-4B-GGUF"] = {"Qwen3-4B-Q4_K_M.gguf": tiny_gguf.read_bytes()}
    folder = restore(name, workspace)
    done = run(workspace, "Again", "--session", folder.name)
    assert done.stdout, done.stderr
    assert json.loads(done.stdout)["usage"]["completion_tokens"] > 0
    assert json.loads((folder / "session.json").read_text())["model"] == model
    messages = [json.loads(line) for line in (folder / "messages.jsonl").read_text().splitlines()]
    assert [each["content"] for each in messages if each["role"] == "user"] == ["Hello", "Again"]
    assert "SmolLM3" not in str(hub.requests)


def test_a_record_with_example_turns_still_replays(workspace):
    folder = restore("smollm2_bare", workspace)
    [call] = CallReader(Source.of(folder)).calls()
    assert call.messages[1].text == "Save hi as note.txt."
    agent = Agent(LLM("auto", backend="local"), [write_file])
    assert assert_replays(agent, folder).matched == 1
