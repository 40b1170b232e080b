import pytest

from minimal_agent_plugins.context.memory.files import FileMemories
from tests.plugins.context.memory.memories_contract import MemoriesContract


class TestFileMemories(MemoriesContract):
    @pytest.fixture
    def connect(self):
        return FileMemories
