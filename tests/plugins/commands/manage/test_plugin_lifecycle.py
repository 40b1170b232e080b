import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from minimal_agent.testing import call
from tests.support import results

ROOT = Path(__file__).parents[4]


def sh(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(600)
def test_a_scaffolded_plugin_is_built_installed_called_deselected_and_removed(
    model, workspace, tmp_path, pip_env
):
    env = pip_env
    sh(sys.executable, "-m", "venv", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/minimal-agent"
    sh(python, "-m", "pip", "install", "--no-compile", ROOT, env=env)

    def offered(*flags):
        model.add("ok")
        sh(command, "run", "go", *flags, env=os.environ | model.env)
        return "fancy_dice_greet" in [tool["function"]["name"] for tool in model.requests[-1]["tools"]]

    sh(command, "plugins", "new", "fancy-dice")
    assert " passed" in sh(sys.executable, "-m", "pytest", "-q", "fancy-dice")
    sh(python, "-m", "pip", "wheel", "--no-deps", "-w", "dist", "./fancy-dice", env=env)
    assert "fancy_dice (agent-fancy-dice 0.1.0), now selected" in sh(
        command, "plugins", "install", *Path("dist").iterdir(), env=env
    )
    (workspace / "minimal_agent.toml").write_text('[fancy_dice]\ngreeting = "Ahoy"')
    model.add(call("fancy_dice_greet", name="team"), "Greeted.")
    assert sh(command, "run", "go", env=os.environ | model.env) == "Greeted.\n"
    assert results(model.requests[-1]) == ["Ahoy, team!"]
    assert (offered(), offered("--plugins", "standard,-fancy_dice")) == (True, False)
    (workspace / "minimal_agent.toml").unlink()
    sh(command, "plugins", "uninstall", "fancy-dice", "--yes", env=env)
    assert not offered()


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["new", "../x"], "cannot name a plugin"),
        (["new", "files"], "is taken"),
        (["new", "full"], "exists already"),
        (["uninstall", "shell", "--yes"], "part of minimal-agent itself"),
        (["uninstall", "pydantic", "--yes"], "No plugin 'pydantic'"),
        (["install", "--", "--index-url=x"], "not a package"),
    ],
)
def test_bad_names_are_refused(cli, workspace, args, cause):
    (workspace / "full").mkdir()
    (workspace / "full/mine").touch()
    done = cli("plugins", *args)
    assert done.returncode == 2 and cause in done.stderr
    assert [path.name for path in workspace.rglob("*")] == ["full", "mine"]


def test_the_graph_is_the_real_wiring(cli):
    graph = cli("plugins", "graph", "--plugins", "shell").stdout
    ids = {name: node for node, name in re.findall(r'(n\d+)\["(\w+)<br>', graph)}
    assert graph.startswith("flowchart LR") and "read_file" not in ids
    assert f"{ids['run_shell']} -.-> {ids['ShellState']}" in graph
    assert f"{ids['Permissions']} --> {ids['PermissionsConfig']}" in graph
