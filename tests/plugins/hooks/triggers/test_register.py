import pytest

from minimal_agent_plugins.hooks.triggers.register import SqliteRegister
from tests.plugins.hooks.triggers.register_contract import RegisterContract


class TestSqlite(RegisterContract):
    @pytest.fixture
    def registers(self, workspace):
        return [SqliteRegister() for _ in range(8)]
