from pathlib import Path

from click.testing import CliRunner

from minimal_agent.cli import main


def test_a_selected_plugin_adds_a_subcommand(site):
    site.install(
        "counting",
        """
        import click
        from minimal_agent import hookimpl
        from minimal_agent_plugins.commands.sessions.api import manager

        @hookimpl(optionalhook=True)
        def register_session_commands():
            return [click.Command("count", callback=lambda: print(len(manager().list_sessions())))]
        """,
    )
    assert CliRunner().invoke(main, ["sessions", "count"]).stdout == "0\n"
    Path("minimal_agent.toml").write_text('plugins = ["-counting"]')
    assert "No such command" in CliRunner().invoke(main, ["sessions", "count"]).stderr


def test_a_session_in_use_is_not_deleted(session):
    with session.scope.writer.held_now():
        assert CliRunner().invoke(main, ["sessions", "delete", session.session_id, "--yes"]).exit_code == 1
    assert CliRunner().invoke(main, ["sessions", "delete", session.session_id]).exit_code == 2
    assert session.session_dir.exists()
