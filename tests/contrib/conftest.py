import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

CONTRIB = Path(__file__).parents[2] / "contrib"


@pytest.fixture(scope="module")
def unpacked(request, tmp_path_factory):
    """The wheel of the distribution that the test module is named for, or names in `DISTRIBUTION`."""
    name = getattr(request.module, "DISTRIBUTION", request.path.stem.removeprefix("test_"))
    folder = tmp_path_factory.mktemp(name)
    source = CONTRIB / f"agent-{name}".replace("_", "-")
    [wheel] = WheelBuilder(str(source)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    yield folder / "site"
    for module in [each for each in sys.modules if each.partition(".")[0] == f"agent_{name}"]:
        del sys.modules[module]


@pytest.fixture(autouse=True)
def installed(unpacked, monkeypatch):
    monkeypatch.syspath_prepend(unpacked)
    monkeypatch.setenv("PYTHONPATH", str(unpacked), prepend=":")


@pytest.fixture
def user_settings(workspace):
    path = Path.home() / ".minimal_agent" / "config.toml"
    path.parent.mkdir(exist_ok=True)
    return path


@pytest.fixture
def cloned_settings(workspace):
    return workspace / "minimal_agent.toml"
