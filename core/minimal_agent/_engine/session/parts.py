"""The container of a session's own parts. Plugins' components ask for them by type."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dependency_injector.providers import Provider

from ..._model.chooser import chooser
from ..._model.models import Models
from ..._plugins.container import WiringRules
from ..._plugins.per_session import Declaration, Given, PerSession
from ..._storage.log import Log
from ..._storage.recorder import Recorder
from ..._storage.writer import Writer
from ..spec import AgentSpec
from ..tools.base import BaseTool
from ..tools.catalog import Catalog
from ..tools.dispatcher import Dispatcher
from ..tools.failures import to_enter
from .blobs import Blobs
from .bus import Bus
from .history import History
from .inbox import Inbox
from .questions import Questions
from .tasks import Tasks
from .view import SessionView

if TYPE_CHECKING:
    from .scope import Scope
    from .wiring import Wiring


def _recorder(writer: Writer | None, log: Log, parent: Recorder | None) -> Recorder | None:
    return Recorder(writer, log, parent) if writer else None


def _state_dir(writer: Writer | None, owner: object) -> Path:
    """With nothing recorded it is a temporary folder, which goes when its owner does."""
    if writer:
        return writer.records.state_dir()
    path = tempfile.mkdtemp(prefix="minimal-agent-")
    weakref.finalize(owner, shutil.rmtree, path, ignore_errors=True)
    return Path(path)


class SessionParts(Declaration):
    """Override a provider of `PARTS` for all new sessions, or of `PARTS.copy()` for a `Scope(parts=...)`."""

    # What a scope brings.
    scope: Given["Scope"] = Given()
    writer: Given[Writer | None] = Given()
    prefix: Given[str] = Given()
    parent_recorder: Given[Recorder | None] = Given()
    parent_bus: Given[Bus | None] = Given()

    # One for the session, and one for each sub-agent. These share the session's tasks, blobs and folder.
    log = PerSession(Log, writer, prefix)
    tasks = PerSession(Tasks)
    blobs = PerSession(Blobs, writer, log)
    state_dir = PerSession(_state_dir, writer, owner=scope)
    recorder = PerSession(_recorder, writer, log, parent_recorder)
    bus = PerSession(Bus, scope.provided._stamp, recorder, parent_bus)
    view = PerSession(SessionView, scope, log)
    inbox = PerSession(Inbox, log, bus, activity=scope)
    questions = PerSession(Questions, log, bus, inbox, view, scope.provided._questions_above, activity=scope)
    history = PerSession(History, log, bus, inbox, tasks, view, scope.provided.save_totals, activity=scope)

    # What an agent brings, and the parts that are built anew when another agent takes over.
    spec: Given[AgentSpec] = Given()
    wiring: Given["Wiring"] = Given()
    tools = wiring.provided.offered.call("register_tools")
    guards = wiring.provided.guards
    middleware = wiring.provided.middleware
    tool_services = wiring.provided.services
    models = PerSession(Models, spec.provided.llm, wiring.provided.runtime.config, log)
    catalog = PerSession(Catalog, spec, tools, guards, tool_services)
    dispatcher = PerSession(Dispatcher, guards, middleware, bus, tool_services)

    @cached_property
    def injectable(self) -> dict[type, Provider[Any]]:
        """The parts that a plugin can ask for."""
        return {
            SessionView: self.view,
            Questions: self.questions,
            Inbox: self.inbox,
            History: self.history,
            Tasks: self.tasks,
            Blobs: self.blobs,
            Bus: self.bus,
            AgentSpec: self.spec,
            Models: self.models,
            Catalog: self.catalog,
        }


PARTS = SessionParts()
NEED_AN_AGENT = (AgentSpec, Models, Catalog)
RULES = WiringRules(
    session_kinds=tuple(PARTS.injectable),
    methods_only=(Catalog,),
    to_enter=to_enter,
    tool_class=BaseTool,  # type: ignore[type-abstract]
    check_settings=lambda config: chooser().check_table(config),
)
