"""`minimal-agent trust`."""

import re
from pathlib import Path

import click

from minimal_agent import ConfigError, config
from minimal_agent.cli import confirm, echo, yes_option
from minimal_agent.config import SECRET_NAME
from minimal_agent_plugins._shared.masking import MASK

_ASSIGNMENT = re.compile(r"^([ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*)(.+)$", re.MULTILINE)


@click.command()
@click.argument("named", nargs=-1, metavar="[FILE]...", type=click.Path(dir_okay=False, path_type=Path))
@yes_option
@click.option("--revoke", is_flag=True, help="Take the trust back.")
def trust(named: tuple[Path, ...], yes: bool, revoke: bool) -> None:
    """Accept this workspace's settings as they are now.

    Until then they can narrow what an agent does, but cannot start a program, widen a permission,
    raise a cap or send your key to another host. With FILE, accept only that file, for `plugins sync`.
    """
    here = Path.cwd()
    own = [*config.workspace_files(here), here / ".mcp.json", config.plugins_file(here)]
    paths = [each.absolute() for each in named] or own
    if revoke:
        others = [] if named else [here / config.WORKSPACE_FILE, *(each.with_name(".env") for each in paths)]
        for path in (*paths, *others):
            config.trust(path, None)
        echo("No longer trusted." if named else "This workspace's settings are no longer trusted.")
        return
    files = {path: content for path in paths if (content := config.read_small(path)) is not None}
    if named and (missing := set(paths) - set(files)):
        raise ConfigError(f"There is no file {missing.pop()}.")
    if not named and (env_file := config.EnvFile.find()):
        files[env_file.path] = env_file.content
    if not files:
        raise ConfigError(
            f"There is nothing to trust: this folder has none of {config.WORKSPACE_FILE}, .env, .mcp.json."
        )
    for path, content in () if yes else files.items():
        echo(f"{path}:", fg="yellow")
        echo(_ASSIGNMENT.sub(_masked, content.decode("utf-8-sig", "replace")))
    confirm("Trust this content?", yes)
    for path, content in files.items():
        config.trust(path, content)
        echo(f"Trusted {path}, until it changes.")


def _masked(match: re.Match[str]) -> str:
    # Only a bare value is hidden: anything else may be what the reader must see.
    is_secret = SECRET_NAME.search(match[2]) and re.fullmatch(r"""["']?[\w.+/=-]+["']?\s*""", match[3])
    return f"{match[1]}{MASK}" if is_secret else match[0]
