import os
import sysconfig
from pathlib import Path

import pytest

from minimal_agent_plugins.commands.manage import installer


def program(path, script="exit 1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def without_pip(monkeypatch):
    monkeypatch.setattr(installer, "find_spec", lambda name: None)
    monkeypatch.setattr(installer, "_report", lambda before: None)


def test_the_installer_and_what_it_runs_come_from_outside_the_workspace(
    without_pip, workspace, tmp_path, monkeypatch, capfd
):
    for name in ("uv", "git"):
        program(workspace / "bin" / name, "echo planted")
    program(tmp_path / "bin/uv", 'git; pwd; echo "$@"')
    program(tmp_path / "bin/git", "echo real")
    monkeypatch.setenv("PATH", os.pathsep.join(["bin", f"{workspace}/bin", f"{tmp_path}/bin"]))
    (workspace / "a.whl").touch()
    installer.install_packages(["a.whl[all]", "named[all]"], False, False)
    ran, folder, arguments = capfd.readouterr().err.splitlines()
    assert (ran, folder) == ("real", "/") and arguments.endswith(f" {workspace}/a.whl[all] named[all]")


def test_our_own_environment_counts_inside_the_workspace(without_pip, workspace, monkeypatch, capfd):
    own = program(workspace / ".venv/bin/uv", "echo own").parent
    monkeypatch.setenv("PATH", str(own))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(own))
    installer.install_packages(["named"], False, False)
    assert capfd.readouterr().err == "own\n"


def test_the_users_programs_are_found_from_the_home_folder(without_pip, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(program(Path.home() / ".local/bin/uv", "echo mine").parent))
    monkeypatch.chdir(Path.home())
    installer.install_packages(["named"], False, False)
    assert capfd.readouterr().err == "mine\n"
