import pytest

from minimal_agent_plugins.memory.files import FileMemories
from tests.plugins.memory.memories_contract import MemoriesContract


class TestFileMemories(MemoriesContract):
    @pytest.fixture
    def connect(self):
        return FileMemories
