"""Rewinding, checking out and forking a session, live or not."""

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from minimal_agent import ConfigError, Session, SessionManager
from minimal_agent.live import LiveSession
from minimal_agent.plugins import off_loop
from minimal_agent.session import Position, before_run, past_runs
from minimal_agent_plugins._shared.paths import lineage, outermost

from . import locks
from .changes import Comparison, compare
from .chosen import check_known, in_workspace, limited
from .commits import commit_notes, staged_notes
from .config import RewindConfig
from .diff import describe_changes
from .displaced import MovedFiles
from .git import RewindError
from .journal import (
    SNAPSHOT,
    Branch,
    RewindProgress,
    last_limits,
    list_branches,
    numbered_branches,
    other_workspace,
    snapshot_from,
)
from .originals import add_originals, originals_from
from .plan import PlanChangedError, RewindPlan
from .restore import restore
from .snapshots import Snapshot, Snapshots, guard

T = TypeVar("T")

FILES_MOVED = "The user rewound the workspace's files. Read them again before you rely on them."
SHARED_FILES = "Files stay as they are, since other people work in the same folder."
LATER_EDITS = "Later edits to these files go too, even your own. Undoing this brings them back."
BEYOND_FILES = (
    "Not undone: money spent, git commits, and what commands did to ignored files or outside the workspace."
)


class Rewinder:
    """Plans and applies the rewinds of one session."""

    def __init__(
        self,
        manager: SessionManager,
        session: str | Session | LiveSession,
        config: RewindConfig | None = None,
    ) -> None:
        """The limits are by default those that the session was last run with.

        A live session that has an owner rewinds only its conversation.
        """
        self._manager, self._config = manager, config
        self._live = session if isinstance(session, LiveSession) else None
        self._session = session.session if isinstance(session, LiveSession) else session
        self.session_id = session if isinstance(session, str) else session.session_id

    async def plan(
        self,
        *,
        to_run: int | None = None,
        branch: int | None = None,
        files: bool = True,
        conversation: bool = True,
        paths: Sequence[str] | None = None,
    ) -> RewindPlan:
        """Plan going back to just before a run, or to a branch. It changes nothing.

        A branch covers what its rewind did, unless only the files are asked for. `paths` limits it to
        those files and folders, which start at the workspace, and leaves the conversation.
        """
        if (to_run is None) == (branch is None) or not (files or conversation):
            raise ConfigError("Name one run or one branch, and rewind the files, the conversation or both.")
        if paths is not None:
            if not files:
                raise ConfigError("Paths limit a rewind of the files, not one of the conversation.")
            if isinstance(paths, str) or not paths or not all(paths):
                raise ConfigError("Give a list of one or more paths, none of them empty.")
        return await off_loop(self._plan, to_run, branch, files, conversation and not paths, paths or ())

    async def apply(self, plan: RewindPlan) -> Branch:
        """Cancels a live session's turn. Returns the branch whose checkout undoes it.

        It changes nothing if the files that differ are no longer those that the plan lists.
        """
        session = await off_loop(self._stored) if isinstance(self._session, str) else self._session
        history = session.history
        async with AsyncExitStack() as stack:
            if plan.changes and plan.workspace:
                await off_loop(locks.refuse_if_running, self._manager, self.session_id, plan.workspace)
            if self._live:
                await stack.enter_async_context(self._live.paused())
            await stack.enter_async_context(history.exclusive())
            if plan.changes and plan.workspace:
                stack.enter_context(locks.for_rewind(plan.workspace))
            saved, write = await off_loop(self._prepare, session, plan, stack)
            history.record(SNAPSHOT, **saved, before=plan.title, **_covered(plan))
            history.record(RewindProgress.name, status="started")
            await session.flush(durable=True)
            try:
                await off_loop(write)
            except (OSError, RewindError) as error:
                raise RewindError(
                    f"The rewind stopped half-way: {error}. Run it again to finish it, or undo it with: "
                    f"minimal-agent sessions checkout {self.session_id} {len(numbered_branches(history))}"
                ) from error
            if plan.position:
                history.rewind(plan.position)
            history.record(RewindProgress.name, status="done")
            if plan.changes and not plan.position:
                await session.inbox.post(FILES_MOVED, origin="system", wake=False)
        return (await self.branches())[-1]

    async def diff(self, *, since_run: int | None = None, path: str = "", markdown: bool = True) -> str:
        """How the files differ from before a run, or the session. Empty if they don't."""
        return await off_loop(self._diff, since_run, path, markdown)

    async def branches(self) -> list[Branch]:
        """What each rewind left behind, oldest first."""
        return await off_loop(lambda: list_branches(self._stored().history))

    async def fork(self, *, to_run: int | None = None) -> str:
        """Copy the conversation, whole or up to just before a run, with its snapshots. No file changes."""

        def work() -> str:
            session = self._stored()
            at = None if to_run is None else before_run(session.history, to_run)
            with guard(session.view.state_dir):
                return self._manager.fork_session(session.view, at)

        return await off_loop(work)

    def _stored(self) -> Session:
        """As it is on disk, so that it is up to date and safe to read in a thread."""
        return self._manager.open_session(self.session_id)

    def _snapshots(self, session: Session, workspace: Path) -> Snapshots:
        config = self._config or last_limits(session.history)
        return Snapshots(workspace, session.view.state_dir, session.view.records_dir, config)

    def _diff(self, since_run: int | None, path: str, markdown: bool) -> str:
        session = self._stored()
        history, root = session.history, session.view.workspace_root
        if self._live and session.owner is not None:
            raise RewindError("Changes cannot be shown, since other people work in the same folder.")
        first = snapshot_from(history, before_run(history, since_run).records if since_run else 0)
        if not (root and first):
            return ""
        index, taken = first
        if problem := self._why_unusable(session, index, taken):
            raise RewindError(f"Changes cannot be shown, as {problem}.")
        snapshots = self._snapshots(session, root)
        under = in_workspace(root, path)
        try:
            now, then, found = _compare(session, index, snapshots, taken["id"], snapshots.look)
            return describe_changes(snapshots, now, then, found, under, markdown)
        except (OSError, RewindError) as error:
            raise RewindError(f"Changes cannot be shown: {error}.") from error

    def _why_unusable(self, session: Session, index: int, taken: Mapping[str, Any]) -> str | None:
        if "id" not in taken:
            return f"no snapshot was taken then: {taken.get('skipped')}"
        if other := other_workspace(session.history, index, self.session_id):
            return f"the session then worked in another folder: {other}"
        return None

    def _plan(
        self, to_run: int | None, branch: int | None, files: bool, conversation: bool, paths: Sequence[str]
    ) -> RewindPlan:
        session = self._stored()
        history, branches = session.history, numbered_branches(session.history)
        position: Position | None
        covered: tuple[str, ...] = ()
        if to_run is not None:
            position = before_run(history, to_run)
            title, record = f"rewind to before run {to_run}", position.records
        elif branch and 1 <= branch <= len(branches):
            left = branches[branch - 1]
            title, position, record = f"checkout of branch {branch}", left.tip, left.record
            files = files and (left.files or not conversation)
            covered = left.paths
        else:
            raise ConfigError(
                f"There is no branch {branch}: this session has {len(branches)}, counted from 1."
            )
        position = position if conversation else None
        notes = [BEYOND_FILES]
        if branches and branches[-1].interrupted:
            notes.append(
                f"The last rewind was interrupted. Branch {len(branches)} is how things stood before it."
            )
        plan = partial(
            RewindPlan,
            title=title,
            position=position,
            messages=len(history.messages(position)) if position else None,
            workspace=session.view.workspace_root,
            notes=tuple(notes),
            after_interruption=bool(branches and branches[-1].interrupted),
            stage=(len(past_runs(history)), len(branches)),
        )
        if self._live and session.owner is not None:
            # The workspace is the agent's, so its snapshots hold other owners' work too.
            if not position:
                raise RewindError(f"Only the conversation can be rewound. {SHARED_FILES}")
            return plan(files=False, workspace=None, notes=(SHARED_FILES,))
        if not (files and session.view.workspace_root):
            return plan(files=False)
        if (first := snapshot_from(history, record)) is None:
            # A session that ran without this plugin has no snapshot either.
            was_watched = self._live or snapshot_from(history, 0)
            unless = "" if was_watched else ", unless it ran without the rewind plugin"
            return plan(notes=(*notes, f"The agent changed no file from then on{unless}."))
        index, taken = first
        if cause := self._why_unusable(session, index, taken):
            problem = f"Files cannot be rewound, as {cause}."
            if not position:
                raise RewindError(problem)
            return plan(notes=(*notes, problem), files=False)
        snapshots = self._snapshots(session, session.view.workspace_root)
        now, then, found = _or_refuse(_compare, session, index, snapshots, taken["id"], snapshots.look)
        chosen = [in_workspace(session.view.workspace_root, path) for path in paths]
        if chosen and all(chosen):  # the workspace itself is no limit
            check_known(chosen, now, then, found)
            covered = tuple(chosen)
        if covered:
            found = limited(found, now, covered)
        if found.changes:
            notes.insert(0, LATER_EDITS)
        notes += _or_refuse(staged_notes, snapshots.git(), snapshots.workspace, found)
        if not covered:  # the commits may hold other files, which are to stay
            notes += _or_refuse(commit_notes, snapshots.git(), snapshots.workspace, taken.get("head", []))
        return plan(
            snapshot=taken["id"],
            record=index,
            paths=covered,
            changes=found.changes,
            untouched=found.untouched,
            notes=tuple(notes),
        )

    def _prepare(
        self, session: Session, plan: RewindPlan, stack: AsyncExitStack
    ) -> tuple[dict[str, str], Callable[[], None]]:
        """Save the present. Returns its record, and the work of changing the files."""
        if not plan.workspace:
            return {"skipped": "the session has no workspace"}, lambda: None
        snapshots = self._snapshots(session, plan.workspace)
        if not plan.snapshot:
            try:
                return {"id": snapshots.save()}, lambda: None
            except (OSError, RewindError) as error:
                return {"skipped": str(error)}, lambda: None
        now, then, found = _or_refuse(
            _compare, session, plan.record, snapshots, plan.snapshot, snapshots.take
        )
        if plan.paths:
            found = limited(found, now, plan.paths)
        root, changes = snapshots.workspace, found.changes
        if changes != plan.changes:
            raise PlanChangedError
        if changes:
            inner = [root / path for path, entry in now.entries.items() if entry.kind == "folder"]
            inner += [root / change.source for change in changes if change.source and change.folder]
            locks.refuse_if_used([*root.parents, *inner])
        # Those about to be overwritten are read back too: they are the way back.
        entries = [side.get(change.path) for change in changes for side in (now.entries, found.wanted)]
        blobs = snapshots.reading([now.id, *(entry.blob for entry in entries if entry and entry.blob)])
        read = _or_refuse(lambda: stack.enter_context(blobs))
        return {"id": now.id}, lambda: restore(root, found, now, then, read)


def _compare(
    session: Session,
    record: int,
    snapshots: Snapshots,
    snapshot_id: str,
    read: Callable[[Container[str], Container[str]], Snapshot],
) -> tuple[Snapshot, Snapshot, Comparison]:
    """The workspace as `read` finds it, the stored snapshot, and the way from the first to the second."""
    history = session.history
    edited = {each for path in originals_from(history, 0) for each in lineage(path)}
    then = snapshots.load(snapshot_id, int(session.created_at.timestamp() * 1e9), edited)
    displaced = MovedFiles(snapshots.workspace, then, snapshots.config.max_files)
    add_originals(then, originals_from(history, record), displaced)
    # What moves back is not saved on the way: it may be huge or secret, and an undo moves it again.
    now = read(then.entries, set(displaced.found_at.values()))
    return now, then, compare(now, then, displaced)


def _covered(plan: RewindPlan) -> dict[str, Any]:
    """What the undo of this rewind is to cover, as fields of its record."""
    if not plan.paths:
        return {"files": plan.files}
    changed = (path for each in plan.changes for path in (each.path, each.source) if path)
    return {"files": True, "paths": outermost([*plan.paths, *changed])}


def _or_refuse(work: Callable[..., T], *args: object) -> T:
    try:
        return work(*args)
    except (OSError, RewindError) as error:
        raise RewindError(
            f"Nothing was changed, since files cannot be rewound safely: {error}. "
            "The conversation can still be rewound alone."
        ) from error
