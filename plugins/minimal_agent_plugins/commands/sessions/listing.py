"""The list of sessions, with the runs that have not ended."""

from minimal_agent import Role, SessionManager
from minimal_agent.audit import Source
from minimal_agent.cli import one_line
from minimal_agent.session import SessionMeta


def listed(manager: SessionManager, metas: list[SessionMeta]) -> list[SessionMeta]:
    """A session's summary is saved as a run ends, so it lacks one that is going on or was killed."""
    for meta in metas:
        if meta.status == "waiting":
            continue
        source = Source.of(manager.records(meta.session_id))
        status = next(source.latest_first("runs.jsonl"), {}).get("status")
        if status in ("running", "interrupted"):
            meta.status = status if source.held else "interrupted"
            if meta.title is None:
                messages = manager.read_messages(meta.session_id)
                meta.title = next((one_line(m.text, 80) for m in messages if m.role is Role.USER), None)
    return metas
