from click.testing import CliRunner

from minimal_agent import SessionManager
from minimal_agent_plugins.commands.sessions.commands import list_sessions


def test_the_sessions_of_evals_are_listed_only_when_asked_for():
    manager = SessionManager.from_config()
    own, attempt = (
        manager.create_session(model="m", backend="b", asked_by=who).session_id for who in (None, "eval")
    )
    usual, every = (CliRunner().invoke(list_sessions, flags) for flags in ([], ["--all"]))
    assert own in usual.stdout
    assert attempt not in usual.stdout
    assert "1 session(s) of evals" in usual.stderr
    assert own in every.stdout
    assert attempt in every.stdout
