"""The scaffold and the guides for authors: their own tests pass, and so does strict mypy."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent_plugins.commands.manage.scaffold import next_steps, scaffold
from tests.test_docs import BLOCK, ROOT, SAVED


@pytest.fixture
def package():
    """A new package, with the guides' files added."""
    folder = scaffold("dice", Path("my dice"))
    for name, body in SAVED.findall((ROOT / "docs/plugins.md").read_text()):
        (folder / name).write_text(body)
    for note, _, _, body in BLOCK.findall((ROOT / "docs/plugin-examples.md").read_text()):
        if note.startswith("file: "):
            name = note.removeprefix("file: ")
            (folder / ("tests" if name.startswith("test_") else "src") / name).write_text(body)
    return folder


def test_their_tests_pass_with_the_command_that_is_printed(package):
    done = subprocess.run(shlex.split(next_steps(package)[-1]), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    ran = ("dice", "rolling", "tracker", "acme", "lines", "controls", "onefile")
    assert [name for name in ran if f"test_{name}.py ." not in done.stdout] == []
    assert (package / "src/agent_dice/py.typed").exists()


def test_mypy_accepts_them_and_refuses_a_tool_that_is_none(package):
    pytest.importorskip("mypy")
    hooks = (package / "src/agent_dice/__init__.py").read_text()
    (package / "src/agent_dice/wrong.py").write_text(hooks.replace("roll_dice]", "42]"))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=package)
    errors = [line for line in done.stdout.splitlines() if ": error:" in line]
    assert len(errors) == 1, done.stdout + done.stderr
    assert "wrong.py" in errors[0] and 'incompatible type "int"' in errors[0]
