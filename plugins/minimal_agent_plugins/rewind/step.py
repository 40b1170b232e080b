"""Takes a snapshot before each run's first side effect."""

from typing import Self

from minimal_agent import SessionView
from minimal_agent.agent import RunOutcome, TurnStep
from minimal_agent.plugins import off_loop
from minimal_agent.session import History
from minimal_agent_plugins._shared.log import log

from . import locks
from .commits import read_head
from .config import RewindConfig
from .journal import SNAPSHOT, RewindProgress
from .snapshots import Snapshots


class SnapshotStep(TurnStep):
    protective = True
    """An untrusted file cannot switch snapshots off."""

    def __init__(
        self, session: SessionView, history: History, progress: RewindProgress, config: RewindConfig
    ) -> None:
        self._session, self._history, self._progress, self._config = session, history, progress, config
        self._lock: locks.WorkspaceLock | None = None
        self._warned = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._lock = None  # a halted session's run has no `after_run`

    async def before_run(self) -> None:
        if self._session.workspace_root and not self._session.agent_id:
            self._lock = await locks.for_run(self._session.workspace_root)
        if self._progress.unfinished:
            self._progress.record(status="passed over")
            log.warning(
                "A rewind was interrupted, so some files may be rewound and others not. To undo it, see: "
                "minimal-agent sessions branches %s",
                self._session.id,
            )

    async def before_side_effect(self) -> None:
        session = self._session
        if session.agent_id or not (session.id and (root := session.workspace_root)):
            return

        def take() -> dict[str, object]:
            snapshots = Snapshots(root, session.state_dir, session.records_dir, self._config)
            taken: dict[str, object] = {"id": snapshots.save()}
            if head := read_head(snapshots.git(), root):
                taken["head"] = head
            return taken

        try:
            taken = await off_loop(take)
        except Exception as error:  # the run goes on, and a rewind will say what it lacks
            self._history.record(SNAPSHOT, skipped=str(error))
            if not self._warned:
                self._warned = True
                log.warning("The files that this run changes cannot be rewound: %s.", error)
        else:
            self._history.record(SNAPSHOT, **taken, limits=self._config.model_dump(exclude_defaults=True))

    async def after_run(self, outcome: RunOutcome) -> None:
        self._lock = None
