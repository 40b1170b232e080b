import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from minimal_agent_plugins._shared.scratch_names import SCRATCH_PREFIX
from minimal_agent_plugins.replay.scratch_folders import scratch_folder

KILLED = """
import asyncio, os
from minimal_agent_plugins.replay.scratch_folders import scratch_folder

async def main():
    async with scratch_folder() as workspace:
        (workspace / "a.txt").write_text("A")
        print(workspace, flush=True)
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


async def test_a_killed_evals_folder_is_removed_but_not_one_in_use_or_a_reruns(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    (rerun := temporary / f"{SCRATCH_PREFIX}rerun").mkdir()
    async with scratch_folder() as in_use:
        killed = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, text=True, check=False)
        left = Path(killed.stdout.strip())
        assert killed.returncode == -signal.SIGKILL and (left / "a.txt").exists()
        async with scratch_folder():
            assert in_use.exists() and not left.exists()
    assert list(temporary.iterdir()) == [rerun]
