"""Read-only SQLite tools."""

from minimal_agent import hookimpl

api_version = 1


@hookimpl
def register_services() -> list[object]:
    from .api import Databases

    return [Databases]


@hookimpl
def register_tools() -> list[object]:
    from .tools import sqlite_query, sqlite_schema

    return [sqlite_query, sqlite_schema]


@hookimpl
def register_context_sources() -> list[object]:
    from .tools import SchemaSource

    return [SchemaSource]


@hookimpl
def register_commands() -> list[object]:
    from .command import sqlite

    return [sqlite]
