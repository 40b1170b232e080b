"""The `plugins` commands."""

import sys
from pathlib import Path

import click

from minimal_agent import ConfigError
from minimal_agent.cli import (
    agent_option,
    configured_runtime,
    configured_selection,
    confirm,
    echo,
    echo_json,
    echo_table,
    json_option,
    plugins_option,
    yes_option,
)


@click.group()
def plugins() -> None:
    """See, make and install plugins."""


@plugins.command("list")
@agent_option
@plugins_option
@click.option("--all", "everything", is_flag=True, help="Import the plugins that are not selected too.")
@json_option
def list_plugins(agent: str | None, plugins: str | None, everything: bool, as_json: bool) -> None:
    """List the installed plugins, their state and what they contribute."""
    from attrs import asdict

    from minimal_agent.config import Config
    from minimal_agent.plugins import select

    from .survey import slow_plugins, survey

    try:
        config, selection = configured_selection(agent=agent, plugins=plugins)
        for name, seconds in slow_plugins(config, selection).items():
            echo(
                f"The plugin {name!r} took {seconds:.1f} s to import, which each start pays. "
                f'Leave it out with plugins = ["-{name}"], or ask its author to import later.',
                err=True,
                fg="yellow",
            )
        rows, mistake = survey(config, selection, everything)
    except ConfigError as error:
        # The list is what one needs to mend the settings. Nothing is selected, so nothing is imported.
        rows, _ = survey(Config([]), select(["-base"]), everything)
        mistake = str(error)
        for row in rows:
            if row.state != "broken":
                row.state = "unknown"
    if mistake:
        echo(f"Error: {mistake}", err=True, fg="red")
    status = 2 if mistake else 0
    if as_json:
        echo_json([asdict(row) for row in rows])
        sys.exit(status)
    echo_table(
        ("NAME", "DISTRIBUTION", "VERSION", "STATE", "CONTRIBUTES"),
        [(row.name, row.distribution, row.version, row.state, row.summary) for row in rows],
    )
    for row in rows:
        if row.error:
            echo(row.error, fg="red")
    sys.exit(status)


@plugins.command()
@click.argument("name")
@agent_option
@json_option
def show(name: str, agent: str | None, as_json: bool) -> None:
    """Show a plugin's tools, settings and content. Secrets are masked."""
    from attrs import asdict

    from .details import details_of, print_details

    details = details_of(name, agent)
    if as_json:
        echo_json(asdict(details))
    else:
        print_details(details)


@plugins.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--all", "everything", is_flag=True, help="Every installed package, needed or not.")
def freeze(file: Path | None, everything: bool) -> None:
    """Pin the plugins and what the settings need. In FILE, your lines outside its block are kept."""
    from .freezing import frozen, write_frozen

    if not file:
        echo(frozen(Path.cwd(), everything), nl=False)
    elif write_frozen(file.absolute(), everything):
        echo(f"Wrote {file}. Elsewhere, run `minimal-agent trust` and `minimal-agent plugins sync` on it.")
    else:
        echo(f"Wrote {file}, and kept the lines you typed. Run `minimal-agent trust` on it before `sync`.")


@plugins.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@yes_option
def sync(file: Path | None, yes: bool) -> None:
    """Install what a trusted requirements FILE lists, and uninstall the other plugins.

    FILE is agent-plugins.txt by default, here or beside the settings in a folder above.
    """
    from minimal_agent.config import plugins_file

    from .syncing import sync_with

    sync_with(file.absolute() if file else plugins_file(Path.cwd()), yes)


@plugins.command()
@agent_option
@plugins_option
def graph(agent: str | None, plugins: str | None) -> None:
    """Draw the wiring of the selected plugins, as Mermaid."""
    from .graph import mermaid

    echo(mermaid(configured_runtime(agent=agent, plugins=plugins)))


@plugins.command()
@click.argument("name")
@click.option("--path", type=click.Path(path_type=Path), help="Where to write it. [default: ./NAME]")
def new(name: str, path: Path | None) -> None:
    """Write a plugin package with a tool, settings and tests."""
    from .scaffold import next_steps, scaffold

    folder = scaffold(name, path)
    echo(f"Wrote {folder}. Install it, try it and test it:")
    for command in next_steps(folder):
        echo(f"  {command}")


@plugins.command()
@click.argument("packages", nargs=-1, required=True)
@click.option("-e", "--editable", is_flag=True, help="Install a folder so that edits to it apply.")
@click.option("-U", "--upgrade", is_flag=True, help="Replace an installed version.")
def install(packages: tuple[str, ...], editable: bool, upgrade: bool) -> None:
    """Install packages (names, paths or URLs) into this command's environment.

    A plugin is trusted code: it runs with all your rights.
    """
    from .installer import install_packages

    install_packages(packages, editable, upgrade)


@plugins.command()
@click.argument("names", nargs=-1, required=True)
@yes_option
def uninstall(names: tuple[str, ...], yes: bool) -> None:
    """Remove plugins, by their own or their distribution's name."""
    from .installer import distributions_of, uninstall_distributions

    found = distributions_of(names)
    confirm(f"Uninstall {', '.join(found)}?", yes)
    uninstall_distributions(found)
