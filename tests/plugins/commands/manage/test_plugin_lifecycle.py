import ensurepip
import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from minimal_agent.config import trust
from minimal_agent.testing import call
from tests.support import results

ROOT = Path(__file__).parents[4]


def sh(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link_requirements(package, site, extras=()):
    """Give an environment what a distribution requires and nothing else, without downloading it again."""
    for needed in map(Requirement, package.requires or ()):
        if needed.marker and not any(needed.marker.evaluate({"extra": each}) for each in ("", *extras)):
            continue
        found = distribution(needed.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(found.locate_file(top))
        link_requirements(found, site, needed.extras)


@pytest.mark.timeout(600)
def test_a_scaffolded_plugin_is_built_installed_called_deselected_and_removed(
    model, workspace, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each command compiles it all again
    env = os.environ | {"PIP_NO_INDEX": "1"}
    sh(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/minimal-agent"
    [site] = (tmp_path / "env").glob("lib/python*/site-packages")
    zipfile.ZipFile(next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"))).extractall(site)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d"]
    sh(*build, tmp_path / "ours", cwd=ROOT)
    sh(python, "-m", "pip", "install", "--no-compile", "--no-deps", *(tmp_path / "ours").iterdir(), env=env)
    link_requirements(Distribution.at(next(site.glob("minimal_agent-*.dist-info"))), site)

    def offered(*flags):
        model.add("ok")
        sh(command, "run", "go", *flags, env=os.environ | model.env)
        return "fancy_dice_greet" in [tool["function"]["name"] for tool in model.requests[-1]["tools"]]

    sh(command, "plugins", "new", "fancy-dice")
    assert " passed" in sh(sys.executable, "-m", "pytest", "-q", "fancy-dice")
    sh(*build, workspace / "dist", cwd="fancy-dice")
    assert "agent_fancy_dice/py.typed" in zipfile.ZipFile(next(Path("dist").iterdir())).namelist()
    assert "fancy_dice (agent-fancy-dice 0.1.0), now selected" in sh(
        command, "plugins", "install", *Path("dist").iterdir(), env=env
    )
    (workspace / "minimal_agent.toml").write_text('[fancy_dice]\ngreeting = "Ahoy"')
    trust(workspace / "minimal_agent.toml", (workspace / "minimal_agent.toml").read_bytes())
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
