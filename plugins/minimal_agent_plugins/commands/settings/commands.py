"""`init`, `config` and `doctor`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from minimal_agent import ConfigError, config as settings
from minimal_agent.cli import agent_options, configured_runtime, echo, echo_json, echo_table, json_option

STARTER = """\
# Settings for minimal-agent in this folder. `minimal-agent config` shows every value and its source.
# Keys go in .env or the environment. After a change, `minimal-agent trust` accepts the file again.

# plugins = ["standard", "-shell"]
# max_turns = 100

[llm]
# backend = "openai"
# model = "{model}"

[permissions]
# mode = "ask"  # or "auto", or "read-only"

# Run it with: minimal-agent run --agent reviewer "Review src/"
[agents.reviewer]
prompt = "Review the code that the user names. Say what is wrong, where, and how to fix it."
permissions.mode = "read-only"
"""


@click.command()
def init() -> None:
    """Write a starter minimal_agent.toml here."""
    from minimal_agent_plugins.models.api import DEFAULT_MODEL

    path = Path(settings.WORKSPACE_FILE).absolute()
    content = STARTER.format(model=DEFAULT_MODEL).encode()
    try:
        with path.open("xb") as file:
            file.write(content)
    except FileExistsError:
        raise ConfigError(f"{path} exists already, and is left as it is.") from None
    settings.trust(path, content)
    echo(f"Wrote {path.name}. Check your setup with: minimal-agent doctor")


@click.command()
@agent_options
@json_option
def config(as_json: bool, **flags: Any) -> None:
    """Show each setting's value and where it comes from. Secrets are masked."""
    from .explain import explain

    rows = explain(configured_runtime(**flags))
    if as_json:
        echo_json([row._asdict() for row in rows])
    else:
        echo_table(
            ("KEY", "VALUE", "FROM"),
            [(row.key, json.dumps(row.value, ensure_ascii=False), row.layer) for row in rows],
        )


@click.command()
@agent_options
@json_option
@click.option("--call", is_flag=True, help="Also try the model with a tool and a stream. This is billed.")
def doctor(as_json: bool, call: bool, **flags: Any) -> None:
    """Check the settings, plugins, model and storage. Only --call calls the model. Exits 1 on an error."""
    import asyncio

    from .doctor import examine

    findings = asyncio.run(examine(flags, call=call))
    if as_json:
        echo_json([finding._asdict() for finding in findings])
    else:
        for level, subject, text in findings:
            echo(f"{level:8}{subject}: {text}", fg={"warning": "yellow", "error": "red"}.get(level))
    sys.exit(any(finding.level == "error" for finding in findings))
