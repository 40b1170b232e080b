import pytest

from minimal_agent_plugins.triggers.register import SqliteRegister
from tests.plugins.triggers.register_contract import RegisterContract


class TestSqlite(RegisterContract):
    @pytest.fixture
    def registers(self, workspace):
        return [SqliteRegister() for _ in range(8)]
