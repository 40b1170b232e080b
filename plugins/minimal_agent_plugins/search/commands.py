"""`minimal-agent index` and `/sources`."""

from typing import TYPE_CHECKING, Any

import click

from minimal_agent import ConfigError
from minimal_agent.cli import (
    SlashCommand,
    agent_option,
    configured_runtime,
    echo,
    echo_json,
    json_option,
    markdown_text,
)

if TYPE_CHECKING:
    from minimal_agent import LiveSession


@click.command()
@click.argument("names", nargs=-1)
@agent_option
@click.option("--drop", is_flag=True, help="Delete what is indexed of these sources. Their files stay.")
@json_option
def index(names: tuple[str, ...], agent: str | None, drop: bool, as_json: bool) -> None:
    """Index the document sources now, ahead of the first search."""
    import asyncio

    from .building import build, drop_sources

    work = drop_sources if drop else build
    rows = asyncio.run(work(configured_runtime(agent=agent), names))
    if as_json:
        echo_json(rows)
    else:
        for row in rows:
            for skipped in row.get("skipped", ()):
                echo(f"Skipped: {skipped}", err=True)
            echo(f"{row['source']}: {_summary(row)}", err="error" in row)
    if any("error" in row for row in rows):
        raise SystemExit(3 if any("limit" in row for row in rows) else 1)


def _summary(row: dict[str, Any]) -> str:
    if "dropped" in row:
        return "dropped" if row["dropped"] else "nothing was indexed"
    counts = "{changed:,} changed, {removed:,} removed, {unchanged:,} unchanged; {embedded:,} chunks embedded"
    return row.get("error") or counts.format(**row)


async def _sources(live: "LiveSession", rest: str) -> str:
    from minimal_agent.config import Current

    from .api import Index
    from .offer import Dropped
    from .sources import CONFIGURED, collection_of

    session = live.session
    current, dropped = await session.provide(Current), await session.provide(Dropped)
    if not (current and dropped):
        raise ConfigError("The 'search' plugin is not selected.")
    sources = {source.name: source for source in current.get(CONFIGURED)}
    verb, _, name = map(str.strip, rest.strip().partition(" "))
    if verb:
        if verb.lower() not in ("drop", "restore") or name not in sources:
            known = ", ".join(sources) or "none"
            raise ConfigError(f"Use /sources drop NAME or /sources restore NAME. The sources: {known}.")
        dropping = verb.lower() == "drop"
        done = "dropped" if dropping else "restored"
        async with session.held():
            dropped.record(source=name, dropped=dropping)
            session.inbox.note(f"The user {done} the document source {name}.")
        workspace = session.view.workspace_root
        if dropping and workspace and (kept := await session.provide(Index)):  # type: ignore[type-abstract]
            await kept.drop(collection_of(workspace, name))
    lines = (
        f"{name}: {each.settings.path}{' (dropped)' * (name in dropped.names)}"
        for name, each in sources.items()
    )
    return "\n".join(f"- {markdown_text(line)}" for line in lines) or "There are no document sources."


SOURCES = SlashCommand(
    "sources", "List the document sources, or drop one from this session.", _sources, "[drop|restore NAME]"
)
