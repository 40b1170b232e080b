"""Sessions: their log, their store, and the questions that they ask."""

from typing import TYPE_CHECKING

from ..internal.lazy import lazy_exports

if TYPE_CHECKING:
    from .manager import SessionManager
    from .meta import SessionMeta
    from .questions import Answer, Question, Questions
    from .scope import Scope
    from .session import Session
    from .state import State
    from .store import DirectoryReader, Lease, Records, RecordsReader, Store
    from .view import SessionView, Transcript
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            ".manager": "SessionManager",
            ".meta": "SessionMeta",
            ".questions": "Answer Question Questions",
            ".scope": "Scope",
            ".session": "Session",
            ".state": "State",
            ".store": "DirectoryReader Lease Records RecordsReader Store",
            ".view": "SessionView Transcript",
        },
    )

__all__ = [
    "Answer",
    "DirectoryReader",
    "Lease",
    "Question",
    "Questions",
    "Records",
    "RecordsReader",
    "Scope",
    "Session",
    "SessionManager",
    "SessionMeta",
    "SessionView",
    "State",
    "Store",
    "Transcript",
]
