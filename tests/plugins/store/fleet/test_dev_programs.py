import os
import sysconfig

import pytest

from minimal_agent_plugins.store.fleet.dev import Postgres, Temporal
from tests.plugins.commands.manage.test_installer import program


@pytest.mark.parametrize(("server", "name"), [(Postgres, "postgres"), (Temporal, "temporal")])
def test_a_development_server_is_not_taken_from_the_workspace(server, name, workspace, tmp_path, monkeypatch):
    planted, real = program(workspace / "bin" / name), program(tmp_path / "bin" / name)
    monkeypatch.setenv("PATH", f"{planted.parent}{os.pathsep}{real.parent}")
    assert server(workspace).program == real
    monkeypatch.setenv("PATH", str(planted.parent))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(planted.parent))  # our own environment
    assert server(workspace).program == planted
