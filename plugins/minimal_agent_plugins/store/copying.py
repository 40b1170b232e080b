"""Copying sessions between files and another store. Both copies share the session's folder and `state`."""

import shutil
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from minimal_agent import MinimalAgentError, SessionManager
from minimal_agent.audit import verify_session
from minimal_agent.session import Records, Store, has_records
from minimal_agent_plugins._shared.files import replace_file

from .files import FileStore, make_private_folder
from .state_folder import make_state_folder

_LAST = ("journal.jsonl", "messages.jsonl", "session.json")
"""These make a session one that opens, so they are copied last."""


class AlreadyThereError(MinimalAgentError):
    def __init__(self, session_id: str, where: str) -> None:
        super().__init__(f"Session {session_id} is already in {where}, and is left as it is.")


class Copier:
    def __init__(self, store: Store, where: str, base_dir: Path) -> None:
        """`where` names the store in messages."""
        self.where = where
        self.files = SessionManager(base_dir=base_dir, store=FileStore())
        self.other = SessionManager(base_dir=base_dir, store=store)

    def from_files(self, session_id: str) -> list[str]:
        """Returns what verifying the copy found."""
        owner, source = self.files.read_meta(session_id).owner, self.files.records(session_id)
        with ExitStack() as held:
            lease = source.lease()
            held.callback(lease.release)
            for name in _files(source.directory):
                if name.endswith(".jsonl"):
                    lease.mend(name)
            self._send(source, _files(source.directory))
            if owner:
                self.other.store.index_owner(self.other.base_dir, session_id, owner)
            make_state_folder(source.directory, self.where, exist_ok=True)
        return verify_session(self.other.records(session_id)).problems

    def to_files(self, session_id: str) -> list[str]:
        """Returns what verifying the copy found."""
        owner = self.other.read_meta(session_id).owner
        source, target = self.other.records(session_id), self.files.records(session_id)
        folder = target.directory
        with ExitStack() as held:
            held.callback(source.lease().release)
            make_state_folder(folder, self.where, exist_ok=True)
            held.callback(target.lease().release)
            if has_records(folder):
                raise AlreadyThereError(session_id, "files")
            if owner:
                self.files.store.index_owner(self.files.base_dir, session_id, owner)
            staged = Path(held.enter_context(tempfile.TemporaryDirectory(prefix=".copy-", dir=folder)))
            for name in dict.fromkeys([*self._names(source), "messages.jsonl", "calls.jsonl"]):
                _write(staged, name, source.read(name))
            for entry in sorted(staged.iterdir(), key=lambda each: _turn(each.name)):
                if entry.is_dir():  # an earlier attempt may have got this far
                    shutil.rmtree(folder / entry.name, ignore_errors=True)
                entry.replace(folder / entry.name)
        return verify_session(target).problems

    def _send(self, source: Records, names: list[str]) -> None:
        """It goes on with a copy that was cut short. Deleting that could take the shared folder along."""
        session_id = source.directory.name
        with suppress(FileExistsError):
            self.other.store.create(self.other.base_dir, session_id)
        target = self.other.records(session_id)
        lease = target.lease()
        try:
            streams = {name: lease.mend(name) for name in names if name.endswith(".jsonl")}
            begun = (name for name, size in streams.items() if size)
            if target.read("session.json") or any(not _continues(source, target, name) for name in begun):
                raise AlreadyThereError(session_id, self.where)
            for name in sorted(names, key=_turn):
                if name not in streams:
                    lease.put(name, source.read(name))
                elif rest := source.read(name, streams[name]):
                    lease.append(name, rest, streams[name])
                    lease.sync([name])
        finally:
            lease.release()

    def _names(self, source: Records) -> list[str]:
        """Every stream and document."""
        names = _under(source, "")
        if "session.json" not in names:
            raise MinimalAgentError(f'Nothing is copied: in {self.where}, names("") does not list a session.')
        return names


def _under(source: Records, folder: str) -> list[str]:
    """A name with nothing under it is a stream or a document."""
    inside = [f"{folder}/{name}" if folder else name for name in source.names(folder)]
    return [name for each in inside for name in _under(source, each) or [each]]


def _turn(name: str) -> int:
    return _LAST.index(name) if name in _LAST else -1


def _continues(source: Records, target: Records, stream: str) -> bool:
    return source.read(stream).startswith(target.read(stream))


def _is_record(name: PurePosixPath) -> bool:
    parts = name.parts
    return not name.is_absolute() and parts[0] != "state" and not any(part.startswith(".") for part in parts)


def _files(root: Path, inside: str = "") -> list[str]:
    names = []
    for path in sorted((root / inside).iterdir()):
        if not _is_record(PurePosixPath(name := inside + path.name)):
            continue
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise MinimalAgentError(f"{path} is no plain file or folder, so its session is not copied.")
        names += _files(root, f"{name}/") if path.is_dir() else [name]
    return names


def _write(root: Path, name: str, data: bytes) -> None:
    if not _is_record(PurePosixPath(name)):
        raise MinimalAgentError(f"{name!r} cannot name a record, so its session is not copied.")
    make_private_folder((root / name).parent)
    replace_file(root / name, data, 0o600)
