"""Sessions: their log, their store, and the questions that they ask."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from ..errors import InvalidSessionIdError, SessionFormatError, SessionNotFoundError
    from ..internal.codec import whole_lines
    from .blobs import Blobs
    from .history import Branch, History, PastRun
    from .inbox import Inbox, InboxFullError
    from .log import Position
    from .manager import DEFAULT_DIR, SessionManager
    from .meta import SessionMeta
    from .questions import Answer, Answerer, Question, Questions
    from .queue import Origin, Queued
    from .scope import Scope
    from .session import Session
    from .state import State
    from .store import (
        IN_STORE_FILE,
        LOCK_FILE,
        DirectoryReader,
        Lease,
        Records,
        RecordsReader,
        Store,
        has_records,
    )
    from .tasks import Tasks
    from .view import SessionView, Transcript
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "..errors": "InvalidSessionIdError SessionFormatError SessionNotFoundError",
            "..internal.codec": "whole_lines",
            ".blobs": "Blobs",
            ".history": "Branch History PastRun",
            ".inbox": "Inbox InboxFullError",
            ".queue": "Origin Queued",
            ".log": "Position",
            ".manager": "DEFAULT_DIR SessionManager",
            ".meta": "SessionMeta",
            ".questions": "Answer Answerer Question Questions",
            ".scope": "Scope",
            ".session": "Session",
            ".state": "State",
            ".store": "DirectoryReader IN_STORE_FILE LOCK_FILE Lease Records RecordsReader Store has_records",
            ".tasks": "Tasks",
            ".view": "SessionView Transcript",
        },
    )

__all__ = [
    "DEFAULT_DIR",
    "IN_STORE_FILE",
    "LOCK_FILE",
    "Answer",
    "Answerer",
    "Blobs",
    "Branch",
    "DirectoryReader",
    "History",
    "Inbox",
    "InboxFullError",
    "InvalidSessionIdError",
    "Lease",
    "Origin",
    "PastRun",
    "Position",
    "Question",
    "Questions",
    "Queued",
    "Records",
    "RecordsReader",
    "Scope",
    "Session",
    "SessionFormatError",
    "SessionManager",
    "SessionMeta",
    "SessionNotFoundError",
    "SessionView",
    "State",
    "Store",
    "Tasks",
    "Transcript",
    "has_records",
    "whole_lines",
]
