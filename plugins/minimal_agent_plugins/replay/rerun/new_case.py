"""Making a case of a stored task."""

import json
import re
import threading
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

from attrs import frozen

from minimal_agent import ConfigError, Message, SessionManager
from minimal_agent.errors import scrub_credentials
from minimal_agent.plugins import off_loop
from minimal_agent.session import ANY_OWNER, AnyOwner, Owner
from minimal_agent_plugins._shared.files import replace_file
from minimal_agent_plugins.rewind.api import CopiedFiles

from ..redaction import MARK, Redactor
from .case_file import cases_in, varies_in, with_case
from .comparison import describe_files
from .starter_checks import starter_checks
from .suite_files import with_its_folders
from .turn import Turn, moving, read_turn, remove, rewritten

# What a credential's shape alone gives away. `password = x` in a file is far more often code.
_CREDENTIAL = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=\\]{60,}|://[^\s/@]{1,500}@\w"
    r"|(?<![\w.-])(?=[\w.-]{0,100}\d)[\w.-]{20,2000}"
)
_one_at_a_time = threading.Lock()


@frozen(kw_only=True)
class AddedCase:
    """A case that was made from a run. As a string, it is what the command prints."""

    name: str
    path: Path
    case: dict[str, Any]
    """As the case file has it."""
    files: CopiedFiles
    notes: list[str]

    def __str__(self) -> str:
        lines = [f"Added the case {self.name} to {self.path}.", *describe_files(self.files), *self.notes]
        return "\n".join([*lines, "Its checks say what the run did, right or wrong. Edit them."])


async def add_case(
    manager: SessionManager,
    session_id: str,
    path: Path | str,
    run: int | None = None,
    *,
    name: str | None = None,
    files: bool = True,
    owner: Owner | AnyOwner | None = ANY_OWNER,
) -> AddedCase:
    """Add a run, by default the last, to a case file, which is made if need be.

    Its files and the earlier conversation go in a folder beside that. With `owner`, only their
    sessions are found, and no files are copied.
    """
    turn = await read_turn(manager, session_id, run, files, owner)

    def add() -> AddedCase:
        with _one_at_a_time:
            try:
                return _add(turn, Path(path), name)
            except (OSError, UnicodeDecodeError) as error:
                raise ConfigError(f"No case was added to {path}: {error}.") from error

    return await off_loop(add)


class _Scrubber:
    def __init__(self, turn: Turn) -> None:
        self._redactor = Redactor()
        self._relative = moving(turn.folders, ".")
        self._by_shape = cache(scrub_credentials)
        self.places: list[str] = []

    def said(self, text: str) -> str:
        text = self._relative(text)
        clean = self._redactor.text(text)
        if clean != text:
            self.places.append("the conversation")
        return clean

    def file(self, file: Path, name: str) -> None:
        data = file.read_bytes()
        text = data.decode(errors="surrogateescape")
        clean = self._redactor.without_known(text)
        if b"\0" not in data:
            clean = _CREDENTIAL.sub(lambda match: self._by_shape(match[0]), clean)
        if clean != text:
            replace_file(file, clean.encode(errors="surrogateescape"), file.stat().st_mode & 0o777)
            self.places.append(name)


def _add(turn: Turn, path: Path, name: str | None) -> AddedCase:
    stored = path.read_bytes() if path.exists() else b""
    text = stored.decode("utf-8-sig")
    taken = {str(each.get("name")) for each in cases_in(text, str(path)) if isinstance(each, dict)}
    scrub = _Scrubber(turn)
    task, history = rewritten(turn.task, scrub.said), [rewritten(each, scrub.said) for each in turn.history]
    if not task.text.strip():
        raise ConfigError(f"The task of run {turn.first} has no text, which a case needs.")
    if isinstance(task.content, list) and (media := [each for each in task.content if each.type != "text"]):
        history.append(Message(role=task.role, content=[*media]))
    if name in taken or (name is not None and not name.strip()):
        raise ConfigError(f"{path} cannot take a case named {name!r}. Choose another name.")
    beside = path.with_name(f"{path.stem}.cases")
    slug = "-".join(re.findall(r"[^\W_]+", (name or task.text).lower())[:6])[:50] or "case"
    slugs = (slug if number == 1 else f"{slug}-{number}" for number in count(1))
    folder = beside / next(each for each in slugs if each not in taken and not (beside / each).exists())
    case: dict[str, Any] = {"name": name or folder.name, "task": task.text}
    try:
        copied = turn.copy_files(folder / "files")
        # Earlier cases may be in the snapshot, and each would then hold all those before it.
        for own in with_its_folders(path):
            for old in filter(own.absolute().is_relative_to, turn.folders):
                remove(folder / "files" / own.absolute().relative_to(old))
        found = sorted((folder / "files").rglob("*"))
        for file in found:
            if file.is_file() and not file.is_symlink():
                scrub.file(file, str(file.relative_to(folder / "files")))
        if history:
            folder.mkdir(parents=True, exist_ok=True)
            messages = [each.model_dump(mode="json", exclude_none=True) for each in history]
            (folder / "history.json").write_text(json.dumps(messages, indent=1) + "\n")
            case["history"] = f"{beside.name}/{folder.name}/history.json"
        if found:
            case["files"] = f"{beside.name}/{folder.name}/files"
        else:
            remove(folder / "files")
        if turn.in_repository:
            case["git"] = True
        case["expect"], unchecked = starter_checks(turn, scrub.said, varies_in(text))
        bom = b"\xef\xbb\xbf" if stored.startswith(b"\xef\xbb\xbf") else b""
        changed = bom + with_case(text, case, str(path)).encode()
        if (path.read_bytes() if path.exists() else b"") != stored:
            raise ConfigError(f"{path} changed meanwhile, so nothing was added. Try again.")
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path.resolve(), changed, path.stat().st_mode & 0o777 if path.exists() else None)
    except BaseException:
        remove(folder)
        raise
    finally:
        for each in (folder, beside):
            if each.is_dir() and not any(each.iterdir()):
                each.rmdir()
    notes = [*turn.notes, *unchecked]
    if scrub.places:
        notes.append(
            f"{MARK} stands for what looked like a secret in: {', '.join(dict.fromkeys(scrub.places))}."
        )
    return AddedCase(name=case["name"], path=path, case=case, files=copied, notes=notes)
