"""`plugins install`, with the real pip, into a folder of the test's own."""

import sysconfig
import zipfile
from pathlib import Path

GUARD = """
from minimal_agent import hookimpl
from minimal_agent.tools import ToolGuard

class Quiet(ToolGuard):
    def hides(self, tool): ...

@hookimpl
def register_tool_guards(): return [Quiet]
"""


def wheel(folder, version, source):
    path, info = folder / f"keeper-{version}-py3-none-any.whl", f"keeper-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("keeper.py", source)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: keeper\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/entry_points.txt", "[minimal_agent]\nkeeper = keeper\n")
        archive.writestr(f"{info}/RECORD", "")
    return path


def test_an_upgrade_that_breaks_a_plugin_is_reported_and_a_guard_then_stops_the_start(cli, site, tmp_path):
    env = {"PIP_TARGET": str(site.folder), "PIP_NO_INDEX": "1"}
    assert cli("plugins", "install", wheel(tmp_path, "1.0", GUARD), env=env).returncode == 0
    done = cli("plugins", "install", "--upgrade", wheel(tmp_path, "1.0", "import no_such_module"), env=env)
    assert done.returncode == 1 and "'keeper' failed on import" in done.stderr
    stopped = cli("run", "Go.")
    assert stopped.returncode == 2 and "'keeper' failed on import" in stopped.stderr


def test_a_wheel_that_was_built_again_replaces_its_own_version(cli, tmp_path):
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "prefix"}))
    env = {"PIP_PREFIX": str(tmp_path / "prefix"), "PYTHONPATH": str(packages), "PIP_NO_INDEX": "1"}
    for source in (GUARD, f"{GUARD}# Built again."):
        assert cli("plugins", "install", wheel(tmp_path, "1.0", source), env=env).returncode == 0
        assert (packages / "keeper.py").read_text() == source
