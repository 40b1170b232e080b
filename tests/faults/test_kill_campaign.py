"""Real processes, killed at seeded points. `tox -e campaign` sends 1,000 kills."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent.testing import ModelServer
from tests.faults.campaign.model import reply
from tests.faults.campaign.trigger import PHASES

KILLS = int(os.environ.get("CAMPAIGN_KILLS", "100"))
SEED = os.environ.get("CAMPAIGN_SEED", "1")


@pytest.mark.timeout(120 + 2 * KILLS)
def test_no_kill_loses_input_repeats_an_effect_or_breaks_a_session(tmp_path, monkeypatch):
    root = Path(__file__).parents[2]
    monkeypatch.setenv("PYTHONPATH", str(root / "contrib/agent-code-mode/src"), prepend=os.pathsep)
    with ModelServer(reply) as server:
        done = subprocess.run(
            [sys.executable, "-m", "tests.faults.campaign", str(KILLS), SEED, tmp_path],
            cwd=root,
            env=os.environ | server.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-5000:]
    tally = json.loads(done.stdout)
    print(tally, f"{len(server.bodies)} requests")
    assert tally["kills"] == KILLS
    assert [each for each in (*PHASES, "effect", "late answer", "file rewound") if not tally.get(each)] == []
