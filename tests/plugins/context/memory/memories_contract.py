"""What every `Memories` must do. Define a fixture `connect`, which opens another handle to the same ones."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from minimal_agent.tools import ToolError


class MemoriesContract:
    def test_each_workspace_and_agent_has_its_own(self, connect, tmp_path):
        shelves = [(tmp_path / "a", None), (tmp_path / "a", "x"), (tmp_path / "b", None)]
        for number, shelf in enumerate(shelves):
            connect().change(*shelf, "note", lambda old, text=str(number): text)
        assert [connect().texts(*shelf) for shelf in shelves] == [{"note": each} for each in "012"]
        assert connect().texts(tmp_path / "b", "x") == {}

    def test_a_text_is_edited_and_forgotten(self, connect, tmp_path):
        connect().change(tmp_path, None, "note", lambda old: f"{old}\x00é\ud83d")
        connect().change(tmp_path, None, "note", lambda old: f"{old}!")
        assert connect().texts(tmp_path, None) == {"note": "None\x00é?!"}
        connect().change(tmp_path, None, "note", lambda old: None)
        assert connect().texts(tmp_path, None) == {}

    def test_an_edit_that_fails_changes_nothing(self, connect, tmp_path):
        connect().change(tmp_path, None, "note", lambda old: "kept")
        with pytest.raises(ZeroDivisionError):
            connect().change(tmp_path, None, "note", lambda old: 1 / 0)
        assert connect().texts(tmp_path, None) == {"note": "kept"}

    def test_racing_edits_all_land(self, connect, tmp_path):
        def add(_):
            connect().change(tmp_path, None, "note", lambda old: f"{old or ''}x")

        with ThreadPoolExecutor(4) as threads:
            list(threads.map(add, range(12)))
        assert connect().texts(tmp_path, None) == {"note": "x" * 12}

    @pytest.mark.parametrize("name", ["../up", "a\x00", "memory"])
    def test_a_bad_name_is_refused(self, connect, tmp_path, name):
        with pytest.raises(ToolError, match="cannot name"):
            connect().change(tmp_path, None, name, lambda old: "text")
