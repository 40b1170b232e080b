import pytest

from minimal_agent_plugins.permissions.grants import FileGrants
from tests.plugins.permissions.grants_contract import GrantsContract


class TestFileGrants(GrantsContract):
    @pytest.fixture
    def connect(self):
        return FileGrants
