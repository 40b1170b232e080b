import logging
import subprocess
import sys

import pytest
from click.testing import CliRunner

from minimal_agent.cli import Unrepeated, main


def test_help_imports_nothing_that_only_a_run_needs():
    command = [sys.executable, "-X", "importtime", "-m", "minimal_agent", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and "sessions" in done.stdout
    assert not imported & {"pydantic", "asyncio", "dependency_injector", "yaml", "rich"}


@pytest.mark.parametrize(
    "usage",
    [
        "run --session --agent --model --backend --plugins --mode --allow --max-turns "
        "--max-cost --image --json",
        *("chat", "serve", "init", "config", "trust --yes", "doctor", "budget", "mcp", "acp", "worker"),
        *("sessions list --json", "sessions show", "sessions verify", "sessions replay", "sessions fork"),
        *("sessions rewind --to-run --yes", "sessions delete --yes", "pipeline run --input"),
        *(
            "plugins list --json",
            "plugins new",
            "plugins install",
            "plugins uninstall --yes",
            "plugins graph",
        ),
    ],
)
def test_the_fixed_commands_have_their_flags(usage):
    words = [word for word in usage.split() if not word.startswith("--")]
    done = CliRunner().invoke(main, [*words, "--help"])
    assert done.exit_code == 0
    assert set(usage.split()) <= set(done.stdout.replace(",", " ").split())


def test_a_command_shows_a_repeated_warning_once_and_an_error_with_its_traceback(site):
    site.install(
        "noisy",
        """
        import logging
        import click
        from minimal_agent import hookimpl

        def noise():
            log = logging.getLogger("minimal_agent")
            log.warning("Low oil.")
            log.warning("Low oil.")
            try:
                raise KeyError("gone")
            except KeyError:
                log.exception("It broke.")

        @hookimpl
        def register_commands():
            return [click.Command("noise", callback=noise)]
        """,
    )
    shown = CliRunner().invoke(main, ["noise"]).stderr
    assert shown.startswith("Warning: Low oil.\nError: It broke.\nTraceback")
    assert "in noise" in shown and shown.endswith("KeyError: 'gone'\n")


def test_a_lasting_warning_comes_back_each_minute_and_old_ones_are_forgotten():
    unrepeated = Unrepeated()

    def passes(text, at):
        return unrepeated.filter(logging.makeLogRecord({"msg": text, "created": at}))

    assert [at for at in range(0, 150, 10) if passes("The database is down.", at)] == [0, 60, 120]
    assert all(passes(f"Session {number} failed.", 121) for number in range(1000))
    assert passes("The database is down.", 122)
