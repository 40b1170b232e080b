"""The service that the tools, the source and the command share. Other plugins may take it too."""

import asyncio
import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from minimal_agent import SessionView
from minimal_agent.config import Config
from minimal_agent.plugins import off_loop
from minimal_agent.tools import ToolError

from .config import SqliteConfig
from .paths import locate

MAX_QUERY_BYTES = 1 << 20
_SCHEMA = r"""
SELECT sql FROM sqlite_master
WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\_%' ESCAPE '\'
  AND (tbl_name = :table COLLATE NOCASE OR (:table = '' AND type IN ('table', 'view')))
ORDER BY tbl_name, rowid
"""


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    truncated: str | None
    """The limit that cut the rows short, if one did."""


class Databases:
    lifetime = "process"

    def __init__(self, settings: SqliteConfig, config: Config) -> None:
        self._settings = settings
        self._workspace = config.workspace
        self._trusted = config.trusted_only().table("sqlite", SqliteConfig).databases
        self.names = [name for name, path in settings.databases.items() if path.strip()]

    async def query(
        self,
        sql: str,
        parameters: Sequence[object] | dict[str, object] = (),
        *,
        database: str = "",
        session: SessionView | None = None,
    ) -> Rows:
        """Raises `ToolError` with the cause. Cancelling it ends the query."""
        path = await off_loop(self._locate, self._pick(database), session)
        job = self._settings.model_dump(exclude={"databases"})
        request = json.dumps(job | {"path": str(path), "sql": sql, "parameters": parameters}).encode()
        if len(request) > MAX_QUERY_BYTES:
            raise ToolError("The query is over the limit of 1 MiB.")
        reply = json.loads(await self._work(request))
        if "error" in reply:
            raise ToolError(f"SQLite: {reply['error'].rstrip('.')}.")
        return Rows(**reply)

    async def schema(self, table: str = "", *, database: str = "", session: SessionView | None = None) -> str:
        """The tables and views, or one table with its indexes and triggers."""
        found = await self.query(_SCHEMA, {"table": table.strip()}, database=database, session=session)
        lines = [f"{sql};" for (sql,) in found.rows]
        if found.truncated:
            lines.append("-- The rest is over the limit. Query sqlite_master for it.")
        if table and not lines:
            raise ToolError(f"There is no table {table!r}.")
        return "\n".join(lines) or "-- No tables."

    def _pick(self, database: str) -> str:
        if not self.names:
            raise ToolError('No database is configured. Add name = "file.db" under [sqlite.databases].')
        wanted = database.strip()
        matches = [name for name in self.names if wanted.casefold() in ("", name.casefold())]
        if len(matches) != 1 and wanted not in matches:
            raise ToolError(f"Name one of these databases: {', '.join(self.names)}.")
        return wanted if wanted in matches else matches[0]

    def _locate(self, name: str, session: SessionView | None) -> Path:
        written = self._settings.databases[name]
        workspace = (session.workspace_root if session else None) or self._workspace or Path.cwd()
        records = session.records_dir if session else None
        return locate(written, workspace, records, trusted=self._trusted.get(name) == written)

    async def _work(self, request: bytes) -> bytes:
        command = (sys.executable, "-I", "-S", Path(__file__).with_name("worker.py"))
        pipe = asyncio.subprocess.PIPE
        worker = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=pipe)
        try:
            async with asyncio.timeout(self._settings.timeout):
                reply, complaint = await worker.communicate(request)
        except TimeoutError:
            raise ToolError(f"The query took over sqlite.timeout ({self._settings.timeout:g} s).") from None
        finally:
            if worker.returncode is None:
                with suppress(ProcessLookupError):
                    worker.kill()
                await worker.communicate()
        if worker.returncode:
            cause = complaint.decode(errors="replace")[-300:]
            raise ToolError(f"SQLite stopped with status {worker.returncode}. {cause}")
        return reply
