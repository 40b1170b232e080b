"""What the model gets."""

from minimal_agent import SessionView, ToolContext, tool
from minimal_agent.tools import ToolError

from .api import Databases

MAX_DESCRIBED = 5


@tool(read_only=True)
async def sqlite_query(
    ctx: ToolContext,
    sql: str,
    database: str = "",
    parameters: list[str | int | float | None] | None = None,
    *,
    databases: Databases,
) -> str:
    """Run one read-only SQLite query.

    Args:
        database: Its name, if there are several.
        parameters: A value for each ? in the query.
    """
    found = await databases.query(sql, parameters or (), database=database, session=ctx.session)
    return found.model_dump_json(exclude_none=True)


@tool(read_only=True)
async def sqlite_schema(
    ctx: ToolContext, database: str = "", table: str = "", *, databases: Databases
) -> str:
    """Show a SQLite database's tables and views, or one table with its indexes."""
    return await databases.schema(table, database=database, session=ctx.session)


class SchemaSource:
    name = "sqlite"

    def __init__(self, databases: Databases) -> None:
        self._databases = databases

    async def gather(self, session: SessionView) -> str | None:
        names, blocks = self._databases.names, []
        for name in names[:MAX_DESCRIBED]:
            try:
                schema = await self._databases.schema(database=name, session=session)
            except ToolError as error:
                schema = f"-- Unavailable: {error}"
            blocks.append(f"-- Database {name}\n{schema}")
        if rest := names[MAX_DESCRIBED:]:
            blocks.append(f"-- Use sqlite_schema for: {', '.join(rest)}")
        return "\n\n".join(blocks) or None
