"""A task of a stored session: what came before it, and what the agent did about it."""

import json
import os
import re
import shutil
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import reduce
from operator import add
from pathlib import Path

from attrs import evolve, frozen

from minimal_agent import ConfigError, Message, MinimalAgentError, Role, Session, SessionManager
from minimal_agent.audit import Source, read_run_records
from minimal_agent.llm import Usage
from minimal_agent.plugins import off_loop
from minimal_agent.session import ANY_OWNER, DEFAULT_DIR, AnyOwner, Blobs, Owner, Position, past_runs
from minimal_agent_plugins._shared.paths import enclosing
from minimal_agent_plugins._shared.tools.failures import FAILURES
from minimal_agent_plugins.compaction.offload.api import Offloaded, whole
from minimal_agent_plugins.context.media.api import load_media, with_url
from minimal_agent_plugins.rewind.api import CopiedFiles, FileChange, PastFiles, RewindError

from ..evals.sameness import map_text
from .comparison import Call, RunRecord
from .suite_files import suite_paths

NO_FILES = CopiedFiles("none", "It starts with no files.", {})
_PAID = ("call.response", "call.failed", "agent.end")
_READERS = ("read_file", "grep", "glob")


@frozen
class Changes:
    """What a run did to files, as far as that is known."""

    files: dict[str, FileChange]
    certain: set[str]
    """Those that nobody has touched since it ended."""
    unknown: set[str]
    """Other files, that were written after it ended. It may have changed them too."""
    note: str


@frozen
class Turn:
    """One run or, if it stopped and was taken up again, all the runs for the same task."""

    session: Session
    first: int
    last: int
    start: Position
    history: list[Message]
    task: Message
    record: RunRecord
    folders: list[str]
    """Each path that the session's workspace has had."""
    files: PastFiles | None
    notes: list[str]
    workspace: Path | None

    @property
    def in_repository(self) -> bool:
        """Whether its files are copied, and come from a git repository. It blocks."""
        if not (self.files and self.workspace):
            return False
        folders = (self.workspace, *self.workspace.parents)
        return any((each / ".git").is_file() or (each / ".git/HEAD").exists() for each in folders)

    def changes(self) -> Changes:
        """It blocks."""
        if not (self.files and self.workspace):
            return Changes({}, set(), set(), "")
        files, note = self.files.changes()
        suites = self._suites(self.workspace, list(files))
        calls = [each for each in self.record.calls if each.name not in _READERS]
        edited = {os.path.normpath(str(each.arguments.get("file_path"))) for each in calls if each.edits}
        # A command or another tool may have changed any file, and so may an edit through a link.
        is_open = any(not each.edits for each in calls) or any(
            (self.workspace / each).resolve() != self.workspace.resolve() / each for each in edited
        )
        files = {
            path: change
            for path, change in files.items()
            if path in edited or (is_open and not enclosing(path, suites))
        }
        ended = self._ended()
        times = {
            path: file.lstat().st_ctime for path in files if os.path.lexists(file := self.workspace / path)
        }
        certain = {path for path, time in times.items() if time <= ended}
        unknown = times.keys() - certain - edited if ended and self.files.is_until_now else set()
        files = {path: change for path, change in files.items() if path not in unknown}
        return Changes(files, certain, unknown, note if files.keys() - certain else "")

    def _ended(self) -> float:
        """When, or 0 if that is not on the record."""
        id = past_runs(self.session.history)[self.last - 1].run_id
        events = Source.of(self.session.records).records("events.jsonl")
        times = [each["ts"] for each in events if (each.get("run_id"), each.get("type")) == (id, "run.end")]
        return datetime.fromisoformat(times[-1]).timestamp() + 0.001 if times else 0  # it is cut to ms

    def _suites(self, root: Path, names: list[str]) -> set[str]:
        """Suites' own paths, apart from those that the run itself was about."""
        said = self.task.text + json.dumps([each.arguments for each in self.record.calls], ensure_ascii=False)
        return {path for path in suite_paths(root, names) if path not in said}

    def copy_files(self, folder: Path) -> CopiedFiles:
        """It blocks."""
        if self.files is None:
            return NO_FILES
        try:
            copied = self.files.copy_to(folder)
            names = [each.relative_to(folder).as_posix() for each in folder.rglob("*")]
            left_out = dict(copied.left_out)
            for path in sorted(self._suites(folder, names).intersection(names)):
                remove(folder / path)
                left_out[path] = "an eval suite's"
            if self.in_repository:
                left_out.pop(".git", None)
            return evolve(copied, left_out=left_out)
        except (OSError, RewindError) as error:
            raise MinimalAgentError(
                f"The files of run {self.first} cannot be copied: {error}. To go on without, pass --no-files."
            ) from error


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


async def read_turn(
    manager: SessionManager, session_id: str, run: int | None, files: bool, owner: Owner | AnyOwner | None
) -> Turn:
    """With no `run`, it is the last one."""
    session = await off_loop(lambda: manager.open_session(session_id, owner=owner))
    history = session.history
    first, last = _runs_of_task(session, run)
    runs = past_runs(history)
    start = runs[first - 1].before
    line = history.journal[start.records].at  # type: ignore[union-attr]
    *earlier, task = [await _whole(each, session) for each in history.messages(Position(line, start.records))]
    folders = [session.workspace_root]
    folders += [data["was"].get("workspace_root") for _, data in history.records("adopted")]
    workspace = await off_loop(_workspace, session)
    known = [each for each in {*folders, workspace and str(workspace)} if each]
    record, steered = await off_loop(read_record, session, first, last, known)
    notes = []
    if first != last:
        notes.append(f"Runs {first} to {last} worked on one task, and count as one.")
    if steered:
        notes.append(f"{steered} message(s) that came during the run are not sent again.")
    if files and workspace and owner is not ANY_OWNER and owner is not None:
        files = False
        notes.append("No files are copied, since other people work in the same folder.")
    past = PastFiles(session, workspace, first, last) if files and workspace else None
    return Turn(session, first, last, start, earlier, task, record, known, past, notes, workspace)


def _runs_of_task(session: Session, number: int | None) -> tuple[int, int]:
    history = session.history
    runs = past_runs(history)
    starts = [each.number for each in runs if _has_task(session, each.before)]
    if number is None and starts:
        number = starts[-1]
    if number is None or not 1 <= number <= len(runs):
        raise ConfigError(f"There is no run {number or 1}: this session has {len(runs)}, counted from 1.")
    ended = {data.get("id"): data["status"] for _, data in history.records("run")}

    def goes_on(later: int) -> bool:
        return later not in starts and ended.get(runs[later - 2].run_id) != "completed"

    first = number
    while first > 1 and goes_on(first):
        first -= 1
    if first not in starts:
        raise ConfigError(f"Run {number} began with no message. `sessions show` lists the runs.")
    last = first
    while last < len(runs) and goes_on(last + 1):
        last += 1
    return first, last


def _has_task(session: Session, before: Position) -> bool:
    opening = session.history.journal[before.records]
    return bool(opening and before.messages < opening.at)


def _workspace(session: Session) -> Path | None:
    """Where it is now. A project that was moved took its sessions along."""
    root = Path(session.workspace_root) if session.workspace_root else None
    sessions, usual = session.session_dir.parent, Path(DEFAULT_DIR).parts
    if root and not root.exists() and sessions.parts[-len(usual) :] == usual:
        return sessions.parents[len(usual) - 1]
    return root


async def _whole(message: Message, session: Session) -> Message:
    """With what the session keeps apart: the data of media, and the rest of a long result."""
    blobs = await session.provide(Blobs)
    assert blobs is not None
    if message.role is Role.TOOL and isinstance(message.content, str):
        text = await whole(message.content, session.view.state(Offloaded), blobs)
        return message.model_copy(update={"content": text})
    if not isinstance(message.content, list):
        return message
    parts = []
    for part in message.content:
        media = await load_media(part, blobs)
        parts.append(
            with_url(part, f"data:{media[0]};base64,{b64encode(media[1]).decode()}") if media else part
        )
    return message.model_copy(update={"content": parts})


def read_record(session: Session, first: int, last: int, folders: Sequence[str]) -> tuple[RunRecord, int]:
    """What these runs did, with `folders` written as ".", and how many messages steered them. It blocks."""
    history, source = session.history, Source.of(session.records)
    runs = past_runs(history)
    ids = {each.run_id for each in runs[first - 1 : last]}
    start = history.journal[runs[first - 1].before.records].at  # type: ignore[union-attr]
    end = runs[last].before.messages if last < len(runs) else len(history.lines)
    messages = [each for each in history.lines[start:end] if each]
    relative = moving(folders, ".")
    calls: list[Call] = []
    waiting: dict[str | None, Call] = {}
    for message in messages:
        for each in message.tool_calls or ():
            calls.append(Call(each.name, map_text(each.arguments, relative)))
            waiting[each.id] = calls[-1]
        if answered := waiting.pop(message.tool_call_id, None):
            answered.result = relative(message.text)
            answered.error = relative(message.text[:500]) if message.text.startswith(FAILURES) else None
    replies = [each for each in messages if each.role is Role.ASSISTANT]
    paid = [
        Usage.model_validate(event["payload"]["usage"])
        for event in source.records("events.jsonl")
        if event.get("run_id") in ids and event.get("type") in _PAID and event["payload"].get("usage")
    ]
    usage = reduce(add, paid) if paid else None
    audited = [each for each in read_run_records(source) if each.get("run_id") in ids]
    closing = [
        data["status"] for _, data in history.records("run") if data.get("id") == runs[last - 1].run_id
    ]
    record = RunRecord(
        session_id=session.session_id,
        model=audited[-1].get("model") if audited else session.model,
        status="unfinished" if closing[-1] == "running" else closing[-1],
        reason=audited[-1].get("reason") if audited else None,
        calls=calls,
        answer=relative(replies[-1].text) if replies else "",
        tokens=usage.total_tokens if usage else None,
        cost_usd=usage.cost_usd if usage else None,
    )
    taken = [data["line"] for _, data in history.records("inbox") if data["op"] == "take"]
    return record, sum(start <= line < end for line in taken)


def moving(folders: Iterable[str], to: str) -> Callable[[str], str]:
    """A function that writes `to` for these folders in a text. `/src/app2` is not in `/src/app`."""
    names = "|".join(re.escape(each) for each in sorted(folders, key=len, reverse=True) if each != "/")
    pattern = re.compile(rf"(?<![\w.~-])(?:{names or '(?!)'})(?![\w-]|\.\w)")
    return lambda text: pattern.sub(lambda _: to, text)


def rewritten(message: Message, change: Callable[[str], str]) -> Message:
    """With its texts and arguments changed. Reasoning is dropped: it is signed, and for one model."""
    data = message.model_dump(exclude={"reasoning", "opaque"})
    if isinstance(data["content"], list):
        data["content"] = [map_text(each, change) if "text" in each else each for each in data["content"]]
    else:
        data["content"] = change(data["content"] or "") or (None if message.tool_calls else "")
    for call in data["tool_calls"] or ():
        call["arguments"] = map_text(call["arguments"], change)
    for key in ("citations", "provider_tool_uses"):
        data[key] = map_text(data.get(key), change)
    return Message.model_validate(data)
