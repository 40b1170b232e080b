"""Making a scratch workspace a git repository."""

import os
import subprocess
from pathlib import Path

from minimal_agent import ConfigError
from minimal_agent_plugins.environment.api import for_the_host

_DATE = "2000-01-01T00:00:00Z"
_STEPS = (
    ("init", "--quiet", "--template=", "--initial-branch=main"),
    ("config", "user.name", "Scratch"),
    ("config", "user.email", "scratch@example.invalid"),
    ("config", "maintenance.auto", "false"),
    ("add", "--all"),
    ("commit", "--quiet", "--allow-empty", "--message=Start"),
)


def make_repository(workspace: Path) -> None:
    """Commit its files. The same files give the same hash, whatever the user's git settings. It blocks."""
    # Git runs outside the sandbox here, and a repository's settings can name programs.
    if os.path.lexists(workspace / ".git"):
        raise ConfigError("The files already have a .git. Remove it, or remove `git: true`.")
    variables = {
        "PATH": for_the_host(os.environ, workspace).get("PATH", os.defpath),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_AUTHOR_DATE": _DATE,
        "GIT_COMMITTER_DATE": _DATE,
    }
    (workspace / ".git/info").mkdir(parents=True)
    (workspace / ".git/info/exclude").write_text("/.minimal_agent/sessions/\n")
    for step in _STEPS:
        try:
            done = subprocess.run(
                ["git", *step], cwd=workspace, env=variables, input=b"", capture_output=True, timeout=120
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ConfigError(f"The scratch needs a repository, and git cannot run: {error}.") from error
        if done.returncode:
            why = done.stderr.decode(errors="replace").strip()[:300]
            raise ConfigError(f"The scratch needs a repository, and git {step[0]} failed: {why}")
