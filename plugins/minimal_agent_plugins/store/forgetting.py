"""What is left of an owner in files, besides the sessions that the agent's store lists."""

import shutil

from minimal_agent import SessionManager
from minimal_agent.plugins import ForgetRequest, off_loop

from .files import FileStore


async def forget_files(request: ForgetRequest) -> dict[str, int]:
    return await off_loop(_forget, request.session_manager, request.owner)


def _forget(manager: SessionManager, owner: str) -> dict[str, int]:
    # Nothing says whose these were, and all of them were meant to go.
    remains = list(manager.base_dir.glob(".deleted-*"))
    for folder in remains:
        shutil.rmtree(folder)
    copies = []
    if not isinstance(manager.store, FileStore):
        files = SessionManager(base_dir=manager.base_dir, store=FileStore())
        copies = files.list_sessions(owner=owner)
        for each in copies:
            files.delete_session(each.session_id)
    return {"half-deleted sessions": len(remains), "copies of sessions": len(copies)}
