import pytest

from tests.plugins.environment.support import Tools


@pytest.fixture
def tools(tmp_path):
    return Tools(tmp_path / "ws")
