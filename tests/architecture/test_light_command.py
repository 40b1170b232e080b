"""A command loads what it uses, and leaves the rest for later."""

import subprocess
import sys

PROGRAM = """
import atexit, sys
from minimal_agent.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def loaded_by(folder, *arguments):
    argv = [sys.executable, "-c", PROGRAM, *arguments]
    done = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {name.removeprefix("minimal_agent_plugins.") for name in done.stdout.splitlines()[-1].split()}


def test_a_run_that_only_answers_and_the_list_of_sessions(model, workspace, monkeypatch):
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)
    subprocess.run(["git", "init", "-q", workspace], check=True)
    model.add("Hello.")
    run = loaded_by(workspace, "run", "Hi")
    assert {"tools.shell.tool", "hooks.rules"} <= run
    assert not run & {"openai", "httpx2", "jsonschema", "tree_sitter", "PIL", "genai_prices", "jinja2"}
    assert not run & {"fastapi", "mcp.client", "rich", "prompt_toolkit", "numpy", "wcmatch", "regex"}
    assert not run & {"hooks.tools", "team.tools", "mcp.manage", "pipelines.tools", "tools.present.tools"}
    assert not run & {"commands.manage.commands", "frontends.chat.command", "server.command"}

    listing = loaded_by(workspace, "sessions", "list")
    assert "store.files" in listing
    assert not listing & {"aiohttp", "permissions.guard", "tools.shell.tool", "hooks.rules"}
