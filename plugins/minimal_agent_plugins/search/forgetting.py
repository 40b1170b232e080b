"""Removing an owner's collections from the index's file."""

from sqlite3 import Connection

from minimal_agent.config import user_dir
from minimal_agent.plugins import ForgetRequest, off_loop

from . import tables
from .api import owned
from .database import Damaged, transact


async def forget_collections(request: ForgetRequest) -> dict[str, int]:
    folder, prefix = user_dir() / "search", owned(request.owner, "")

    def drop(db: Connection) -> int:
        query = "SELECT name FROM collections WHERE instr(name, ?) = 1"
        dropped = sum(tables.drop(db, name) for (name,) in db.execute(query, (prefix,)).fetchall())
        db.commit()
        # Pages that stay can hold stale copies of rows. Free pages show that a try before this one crashed.
        if dropped or db.execute("PRAGMA freelist_count").fetchone()[0]:
            db.execute("VACUUM")
        return dropped

    try:
        return {"search collections": await off_loop(transact, folder, drop) if folder.exists() else 0}
    except Damaged:
        return {"damaged search indexes": 1}
