import pytest

from minimal_agent_plugins.environment import checks
from minimal_agent_plugins.environment.sandbox import choice


@pytest.mark.parametrize("setting", ["auto", "bubblewrap"])
@pytest.mark.parametrize("limit", ["1\n", "0\n", None])
def test_doctor_gives_the_remedy_where_apparmor_limits_user_namespaces(monkeypatch, tmp_path, setting, limit):
    monkeypatch.setattr(choice, "AUTO", ("bubblewrap",))
    monkeypatch.setattr(choice.Bubblewrap, "missing", lambda: None)
    monkeypatch.setattr(choice, "_faults", {"bubblewrap": "setting up uid map: Permission denied"})
    monkeypatch.setattr(checks, "APPARMOR_LIMIT", tmp_path / "limit")
    if limit:
        checks.APPARMOR_LIMIT.write_text(limit)
    text = checks._finding(setting).text
    assert "Permission denied" in text and ("apparmor_parser -r" in text) == (limit == "1\n")
