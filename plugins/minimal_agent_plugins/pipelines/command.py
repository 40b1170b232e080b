"""`minimal-agent pipeline`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from minimal_agent.cli import agent_options, configured_agent, echo, echo_json, echo_table
from minimal_agent.config import Config
from minimal_agent_plugins.frontends.run.api import ReportingCommand, run_message


@click.group()
def pipeline() -> None:
    """Run, list and check pipelines."""


@pipeline.command(cls=ReportingCommand)
@click.argument("name")
@click.option("--input", "text", metavar="JSON", default="{}", help="The pipeline's input.")
@agent_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of the result.")
def run(name: str, text: str, as_json: bool, **options: Any) -> None:
    """Run a pipeline in a new session, and print its result."""
    import asyncio

    from minimal_agent import ConfigError
    from minimal_agent.plugins import configured_folders

    from .library import load_pipelines, named

    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it is not JSON: {error}", param_hint="--input") from None
    plugins = None if options.get("plugins") is None else options["plugins"].split(",")
    found = named(load_pipelines(Path.cwd(), configured_folders(Config.load(), plugins)), name)
    about = {"pipeline": {"name": found.name, "input": found.accept(given)}}
    agent = configured_agent(**options)
    if "pipelines" not in agent.runtime.plugins.names:
        raise ConfigError("This needs the plugin 'pipelines', which is not selected.")
    sys.exit(asyncio.run(run_message(agent, f"Run the pipeline {found.name}.", about, as_json=as_json)))


@pipeline.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_(as_json: bool) -> None:
    """The pipelines of the workspace, of the user and of plugins."""
    from minimal_agent.plugins import configured_folders

    from .library import load_pipelines

    header = ("name", "description", "file", "plugin")
    folders = configured_folders(Config.load())
    plugins = {folder.path / "pipelines": folder.plugin for folder in folders}
    rows = [
        (each.name, each.description, each.source, plugins.get(Path(each.source).parent, ""))
        for each in load_pipelines(Path.cwd(), folders).values()
    ]
    if as_json:
        echo_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        echo_table(header, rows)


@pipeline.command()
def check() -> None:
    """Check every pipeline's file, and run nothing."""
    from .library import FOLDER, configured_pipelines

    found = configured_pipelines(Path.cwd())
    echo(f"Valid: {', '.join(found)}." if found else f"There is no pipeline in {FOLDER}/.")
