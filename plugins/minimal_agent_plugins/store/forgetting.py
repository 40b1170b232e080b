"""What is left of an owner in files, besides the sessions that the agent's store lists."""

import shutil
from contextlib import suppress

from minimal_agent import SessionManager
from minimal_agent.plugins import ForgetRequest, off_loop, owner_key

from .files import OWNERS_FOLDER, FileStore


async def forget_files(request: ForgetRequest) -> dict[str, int]:
    return {} if request.session_manager.store.in_memory else await off_loop(_forget, request)


def _forget(request: ForgetRequest) -> dict[str, int]:
    manager, store = request.session_manager, FileStore()
    # Nothing says whose these were, and all of them were meant to go.
    remains = list(manager.base_dir.glob(".deleted-*"))
    for folder in remains:
        shutil.rmtree(folder)

    # All are read, since a folder that was copied in by hand is in no index.
    files = SessionManager(base_dir=manager.base_dir, store=store)
    copies = {each.session_id for each in files.list_sessions() if each.owner == request.owner}
    if isinstance(manager.store, FileStore):
        copies -= {each.session_id for each in request.sessions}
    for session_id in copies:
        files.delete_session(session_id)

    for session_id in store.owned(manager.base_dir, request.owner):
        if not (manager.base_dir / session_id).exists():
            store.unindex_owner(manager.base_dir, session_id, request.owner)
    with suppress(OSError):  # unless it is empty
        (manager.base_dir / OWNERS_FOLDER / owner_key(request.owner)).rmdir()
    return {"half-deleted sessions": len(remains), "copies of sessions": len(copies)}
