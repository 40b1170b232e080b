"""Running a stored task again, in a scratch copy of its workspace."""

import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from attrs import evolve

from minimal_agent import LLM, Agent, Handoff, MinimalAgentError, Session, SessionManager
from minimal_agent.plugins import Runtime, off_loop
from minimal_agent.session import ANY_OWNER, DEFAULT_DIR, Answerer, AnyOwner, Owner, past_runs
from minimal_agent_plugins._shared.scratch_names import SCRATCH_PREFIX
from minimal_agent_plugins.rewind.api import RewindError, file_changes

from ..evals.sameness import map_text
from ..repository import make_repository
from ..scratch import scratch_agent
from .comparison import Rerun, compare_files
from .guard import ScratchGuard, ScratchPlugin
from .turn import Turn, moving, read_record, read_turn, rewritten

_READ_FILES = "files.read"


async def rerun(
    agent: Agent,
    session_id: str,
    run: int | None = None,
    *,
    llm: LLM | None = None,
    files: bool = True,
    answerer: Answerer | None = None,
    owner: Owner | AnyOwner | None = ANY_OWNER,
    **arguments: Any,
) -> Rerun:
    """Give a run's task to this agent, or to its copy with another `llm`, and compare. The last by default.

    `answerer` is asked about each call that could have effects outside the copy. With none, those are
    refused. `arguments` go to `ask`, such as `output` and `services`. With `owner`, only their sessions
    are found, and no files are copied.
    """
    turn = await read_turn(agent.session_manager, session_id, run, files, owner)
    top = await off_loop(lambda: Path(tempfile.mkdtemp(prefix=SCRATCH_PREFIX)).resolve())
    scratch = top / (Path(turn.session.workspace_root or "").name or "workspace")
    try:
        started_with = await off_loop(turn.copy_files, scratch)
        await off_loop(lambda: scratch.mkdir(exist_ok=True))
        if await off_loop(lambda: turn.in_repository):
            await off_loop(make_repository, scratch)
        before = await off_loop(turn.files.look_at, scratch) if turn.files else None
        copy = await off_loop(_in_scratch, agent, llm, scratch, turn)
        session = await copy.create_session(owner=turn.session.owner)
    except BaseException:
        await off_loop(shutil.rmtree, top)
        raise
    async with copy, session:
        error = await _run(copy, session, turn, answerer, arguments)
    runs = len(past_runs(session.history))
    record, _ = await off_loop(read_record, session, 1, runs, [*turn.folders, str(scratch)])
    notes, outcomes = list(turn.notes), []
    if turn.files and before:
        try:
            changes = await off_loop(turn.changes)
            after = await off_loop(turn.files.look_at, scratch)
            outcomes = compare_files(changes.files, file_changes(before, after))
            if unknown := [each.path for each in outcomes if each.path in changes.unknown]:
                outcomes = [each for each in outcomes if each.path not in changes.unknown]
                names = ", ".join(unknown)
                notes.append(
                    f"Changed by the rerun, but written since the original, so not compared: {names}."
                )
            note = changes.note
        except (OSError, RewindError) as problem:
            note = f"Files were not compared: {problem}."
        notes += [note] if note else []
    return Rerun(
        run=turn.first,
        original=turn.record,
        rerun=evolve(record, reason=error or record.reason),
        files=outcomes,
        started_with=started_with,
        workspace=str(scratch),
        notes=notes,
    )


async def _run(
    agent: Agent, session: Session, turn: Turn, answerer: Answerer | None, arguments: dict[str, Any]
) -> str | None:
    """Returns the error that ended the run, if one did. What came before it is still compared."""
    moved = moving(turn.folders, str(agent.workspace_root))
    async with session.held():
        # So that the model need not read again a file that it read in an earlier run.
        for _, data in turn.session.history.records(_READ_FILES, turn.start):
            session.history.record(_READ_FILES, **map_text(dict(data), moved))
    history = [rewritten(each, moved) for each in turn.history]
    task = rewritten(turn.task, moved).content
    try:
        with session.questions.attach(answerer) if answerer else nullcontext():
            await agent.ask(task, session=session, history=history, owner=session.owner, **arguments)
    except MinimalAgentError as error:
        if not past_runs(session.history):
            raise
        return str(error)
    return None


def _in_scratch(agent: Agent, llm: LLM | None, scratch: Path, turn: Turn) -> Agent:
    """Its sessions stay in the copy, so that nothing is written in the workspace. It blocks."""
    project = agent.workspace_root or Path.cwd().resolve()
    originals = [*turn.folders, *([str(project)] if agent.workspace_root else [])]
    copy = scratch_agent(agent, scratch, project)
    _add_guard(copy, ScratchPlugin(ScratchGuard(scratch, originals)))
    copy.session_manager = SessionManager(base_dir=scratch / DEFAULT_DIR)
    if llm:
        llm.use(copy.runtime, copy.name)
        copy.spec = evolve(copy.spec, llm=llm)
    return copy


def _add_guard(copy: Agent, plugin: ScratchPlugin) -> None:
    """To a scratch agent, and to those that it can hand off to."""
    seen: set[int] = set()
    pending = [copy]
    while pending:
        agent = pending.pop()
        if id(agent) in seen:
            continue
        seen.add(id(agent))
        if agent.spec.configured:  # any other works under its caller's plugins
            old = agent.runtime
            agent.runtime = Runtime(old.plugins.selection.adding(plugin), old.config, old.overrides)
            agent.spec = evolve(agent.spec, runtime=agent.runtime)
        targets = (each.agent if isinstance(each, Handoff) else each for each in agent.handoffs)
        pending += [each for each in targets if isinstance(each, Agent)]
