from minimal_agent._agent.manager import DEFAULT_DIR as DEFAULT_DIR, SessionManager as SessionManager
from minimal_agent._agent.session import Session as Session
from minimal_agent._engine.session.blobs import Blobs as Blobs
from minimal_agent._engine.session.history import History as History
from minimal_agent._engine.session.inbox import Inbox as Inbox, InboxFullError as InboxFullError
from minimal_agent._engine.session.question import Answer as Answer, Question as Question
from minimal_agent._engine.session.questions import Answerer as Answerer, Questions as Questions
from minimal_agent._engine.session.scope import Scope as Scope
from minimal_agent._engine.session.tasks import Tasks as Tasks
from minimal_agent._engine.session.view import (
    Driver as Driver,
    SessionView as SessionView,
    Transcript as Transcript,
)
from minimal_agent._storage.log import Position as Position
from minimal_agent._storage.meta import SessionMeta as SessionMeta
from minimal_agent._storage.owners import (
    ANY_OWNER as ANY_OWNER,
    AnyOwner as AnyOwner,
    Owner as Owner,
    owner_name as owner_name,
)
from minimal_agent._storage.queue import Origin as Origin, Queued as Queued
from minimal_agent._storage.state import State as State
from minimal_agent._storage.store import (
    Lease as Lease,
    Records as Records,
    RecordsReader as RecordsReader,
    Store as Store,
)
from minimal_agent._values.codec import whole_lines as whole_lines
from minimal_agent.errors import (
    InvalidSessionIdError as InvalidSessionIdError,
    SessionFormatError as SessionFormatError,
    SessionNotFoundError as SessionNotFoundError,
)
from minimal_agent_plugins._shared.history import (
    PastRun as PastRun,
    before_run as before_run,
    branch_tips as branch_tips,
    past_runs as past_runs,
)
from minimal_agent_plugins._shared.session_folder import (
    IN_STORE_FILE as IN_STORE_FILE,
    LOCK_FILE as LOCK_FILE,
    DirectoryReader as DirectoryReader,
    has_records as has_records,
)
