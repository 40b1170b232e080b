"""`minimal-agent sqlite`."""

import click

from minimal_agent.cli import agent_option, configured_runtime, echo, echo_json, echo_table


@click.command()
@click.argument("sql", required=False)
@click.option("--database", default="", metavar="NAME", help="One of [sqlite.databases].")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with long values whole.")
@agent_option
def sqlite(sql: str | None, database: str, as_json: bool, agent: str | None) -> None:
    """Query a database as the model would, or show its schema."""
    import asyncio

    from minimal_agent.tools import ToolError

    from .api import Databases

    databases = configured_runtime(agent=agent).service(Databases)
    try:
        if sql is None:
            schema = asyncio.run(databases.schema(database=database))
            return echo_json({"schema": schema}) if as_json else echo(schema)
        found = asyncio.run(databases.query(sql, database=database))
    except ToolError as error:
        echo(f"Error: {error}", err=True)
        raise SystemExit(1) from None
    if as_json:
        return echo_json(found.model_dump())
    if found.truncated:
        echo(found.truncated, err=True)
    return echo_table(found.columns, found.rows)
