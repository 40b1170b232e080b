"""What a command finds in place of hidden files, so that ordinary tools go on working. It blocks.

A tracked file shows what git's index has, so git finds no change to store or to undo. If that is
not committed, its content is withheld from the output. An untracked one
shows a placeholder, which git is told to ignore and never to store. An .npmrc keeps its settings.
"""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import within

from . import disk, npmrc
from .capture import WITHHELD, WITHHELD_NOTE, Capture
from .protected import ListedFolder, Survey
from .reads import ReadWatcher
from .repository import Repository, digest
from .rules import Rules
from .scratch import Scratch
from .withheld import withheld

PLACEHOLDER = b"# The sandbox hides this file, which may hold secrets.\n"
_MAX_SETTINGS = 1024 * 1024
_MAX_NAMED = 5
_LISTS = {"excludesfile": "ignore", "attributesfile": "attributes"}
_NEVER_STORE = b"""[filter "hidden-by-the-sandbox"]
clean = false
required = true
"""
_ERROR = re.compile(
    r"denied|not permitted|read-only|busy|unable|cannot|error|fatal|EACCES|EROFS|EBUSY", re.IGNORECASE
)
_GIT_ON_THE_TREE = re.compile(r"\bgit\b[^\n;&|]*\s(status|diff|add|commit|stash|clean)\b")


@define
class Covering:
    """What one command gets."""

    protected: Survey
    rules: Rules
    reads: ReadWatcher
    withheld: set[bytes]
    """What its output must not show."""
    stand_ins: dict[str, str] = Factory(dict)
    """The file or folder to mount over each hidden path. The others get an empty folder, or a device."""
    variables: dict[str, str] = Factory(dict)
    changed: set[str] = Factory(set)
    """Tracked files whose uncommitted changes are hidden."""
    untracked: dict[Repository, list[str]] = Factory(dict)
    staged: dict[str, bytes] = Factory(dict)
    """Those of `changed` whose stand-ins hold a secret, because git's index does, with their digests."""
    discarded: Callable[[str], list[str]] = lambda command: []
    """Given a command that has ended, the paths whose changes are thrown away."""
    last_notes: Callable[[], list[str]] = list
    """What else the sandbox has to say once the command has ended."""

    def seal_committed(self) -> None:
        """A staged secret that the command has committed stays hidden."""
        self.rules.harmless.seal(self.staged)

    def notes(self, argv: Sequence[str], stdin: bytes, outputs: Sequence[Capture | None]) -> list[str]:
        """What to tell the model if the sandbox may have spoiled the result, or undoes part of it."""
        command = " ".join([*argv, stdin.decode(errors="replace")])
        notes = self._notes_on_hidden(command, outputs)
        if paths := self.discarded(command):
            named = ", ".join(map(repr, paths[:_MAX_NAMED])) + (" and more" if paths[_MAX_NAMED:] else "")
            notes.append(f"this command ran read-only, so later ones will not see its changes to {named}")
        return [*notes, *self.last_notes()]

    def _notes_on_hidden(self, command: str, outputs: Sequence[Capture | None]) -> list[str]:
        hidden = {path for path in self.protected.hidden if within(path, self.rules.root)}
        if not (hidden or self.withheld):
            return []
        # The shell reports its variables after a NUL, and those are not the command's words.
        said = "\n".join(output.text.partition("\0")[0] for output in outputs if output)
        errors = [line for line in said.splitlines() if _ERROR.search(line)]
        met = hidden & self.reads.take()
        met.update(path for path in hidden if errors and _is_named(path, errors))
        left_out = set()
        if _GIT_ON_THE_TREE.search(command):
            met |= self.changed
            for repository, paths in self.untracked.items():
                secrets = [path for path in paths if path in self.protected.secrets]
                left_out |= set(secrets) - repository.ignored(secrets) if secrets else set()
        changed = {path for path in met & self.changed if path in self.stand_ins}
        staged = changed & self.staged.keys()
        kinds = [
            (staged, "is in git's index, so git commits it, but its content is withheld from the output"),
            (changed - staged, "has uncommitted changes, which the sandbox hides and git leaves alone"),
            (left_out - met, "is hidden by the sandbox, so git leaves it out"),
            (met - changed, "is hidden by the sandbox, so a command cannot read, change or commit it"),
        ]
        notes = [f"{self._listed(paths)} {what}" for paths, what in kinds if paths]
        if (met | left_out) & self.protected.secrets:
            notes[-1] += ". If it holds no secret, the user can list it in environment.unhide"
        if self.withheld and WITHHELD in said:
            notes.append(WITHHELD_NOTE)
        return notes

    def _listed(self, paths: set[str]) -> str:
        names = [repr(os.path.relpath(path, self.rules.root)) for path in sorted(paths)]
        more = f" and {len(names) - _MAX_NAMED} more" if len(names) > _MAX_NAMED else ""
        return ("each of " if len(names) > 1 else "") + ", ".join(names[:_MAX_NAMED]) + more


def _is_named(path: str, lines: list[str]) -> bool:
    name = re.escape(path.rpartition("/")[2])
    return any(re.search(rf"""(^|[\s/'"`]){name}($|[/'"`:]|\s+$)""", line) for line in lines)


class Covers:
    """One session's stand-ins, and its private folder for commands to write."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self.temp = str(self._scratch.temp)
        self.folder = f"{self._scratch.path}/covers"
        """Holds the files that a `Covering` names. A command must see it at this path, read-only."""
        Path(self.folder).mkdir()
        Path(self.folder, "closed").mkdir(mode=0)
        self.listed: dict[str, ListedFolder] = {}
        """What the session's surveys remember."""
        self._lock = threading.Lock()
        self._reads = ReadWatcher()
        self._git_lists: dict[Repository, dict[str, str]] = {}
        self._identities: dict[tuple[Repository, int], bytes] = {}

    def close(self) -> None:
        self._reads.close()
        self._scratch.close()

    def cover(
        self, rules: Rules, protected: Survey, variables: Mapping[str, str], *, mounts: bool, hides: bool
    ) -> Covering:
        """`variables` are the command's so far. The flags say what the sandbox can do in the workspace."""
        covering = Covering(protected, rules, self._reads, withheld(rules, protected.secrets))
        with self._lock:
            for path in sorted(protected.hidden) if hides else ():
                self._stand_in(rules, path, covering, mounts)
            self._tell_git(rules, covering, int(variables.get("GIT_CONFIG_COUNT") or 0))
            self._tell_npm(rules, covering, hides)
        self._reads.take()
        return covering

    def _stand_in(self, rules: Rules, path: str, covering: Covering, mounts: bool) -> None:
        is_secret = path in covering.protected.secrets
        index = rules.harmless.index(path)
        blob = index and index.blob(path)
        is_tracked = bool(index and (blob or index.tracks_below(path)))
        if index and not is_tracked:
            covering.untracked.setdefault(index.repository, []).append(path)
        if not mounts:
            return
        if Path(path).is_dir():
            if is_tracked:  # git would take an empty folder's files for deleted
                covering.stand_ins[path] = f"{self.folder}/closed"
            return
        if not Path(path).is_file():
            return
        content = None
        if is_secret and index and blob:
            content = index.content(path)
        elif is_secret:
            content = PLACEHOLDER + _joined(_npm_settings(rules, path) if path.endswith("npmrc") else [])
        if content is None:
            covering.stand_ins[path] = self._file(b"", mode=0)
            return
        if blob:
            covering.changed.add(path)
            is_committed = index and digest(index.in_commit(path)) == digest(content)
            if rules.harmless.is_sealed(path) or not (is_committed or rules.harmless.may_show(path, content)):
                covering.staged[path] = digest(content)
        mode = 0o755 if blob and blob.executable else 0o644
        covering.stand_ins[path] = self._file(content, mode=mode, stands_for=path)

    def _file(self, content: bytes, *, mode: int = 0o644, stands_for: str = "") -> str:
        """Named by what it holds, so that a running command's files never change."""
        name = hashlib.sha256(os.fsencode(f"{stands_for}\0{mode}\0") + content).hexdigest()[:24]
        file = f"{self.folder}/{name}"
        if not os.access(file, os.F_OK):
            Path(file).write_bytes(content)
            Path(file).chmod(mode)
            if stands_for:
                self._reads.watch(file, stands_for)
        return file

    def _tell_git(self, rules: Rules, covering: Covering, count: int) -> None:
        """Through variables, and for one repository at a time, so that nothing of the user's is changed."""
        own = Repository.around(f"{rules.root}/", rules.root)
        for repository in dict.fromkeys([*([own] if own else []), *covering.untracked]):
            paths = covering.untracked.get(repository, [])
            patterns = [b"/" + _literal(repository.relative(path)) for path in paths]
            added = {
                "excludesfile": patterns,
                "attributesfile": [each + b" filter=hidden-by-the-sandbox" for each in patterns],
            }
            config = self._identity(repository)
            for key, lines in added.items():
                # Ours takes the place of the user's own list, which a command may not be able to read.
                content = b"\n".join([self._users_list(rules, repository, key), *lines])
                if content:
                    config += _setting(b"core", key.encode(), os.fsencode(self._file(content + b"\n")))
            if config and "\n" not in repository.folder:
                where = os.fsdecode(_literal(os.fsencode(repository.folder)))
                covering.variables[f"GIT_CONFIG_KEY_{count}"] = f"includeIf.gitdir:{where}.path"
                covering.variables[f"GIT_CONFIG_VALUE_{count}"] = self._file(config + _NEVER_STORE)
                count += 1
                covering.variables["GIT_CONFIG_COUNT"] = str(count)

    def _identity(self, repository: Repository) -> bytes:
        """The user's name and address, which may be in a file that a command cannot read."""
        changed = 0
        with suppress(OSError):
            changed = Path(repository.folder, "config").stat().st_ctime_ns
        if (repository, changed) not in self._identities:
            self._identities[repository, changed] = _git_identity(repository)
        return self._identities[repository, changed]

    def _users_list(self, rules: Rules, repository: Repository, key: str) -> bytes:
        if repository not in self._git_lists:
            self._git_lists[repository] = _git_lists(repository)
        path = self._git_lists[repository][key]
        if not os.access(path, os.F_OK):
            return b""
        with suppress(OSError, ToolError):
            real = os.path.realpath(path)
            if within(os.path.normpath(path), rules.root) or within(real, rules.root):
                return disk.read(*rules.locate(path), 0, _MAX_SETTINGS)
            rules.check(real, shown=path)
            return disk.head(real, _MAX_SETTINGS, rules.root) or b""
        return b""

    def _tell_npm(self, rules: Rules, covering: Covering, hides: bool) -> None:
        """The user's own settings, and those of the workspace that no stand-in shows."""
        named = (value for name, value in os.environ.items() if name.lower() == "npm_config_userconfig")
        users = next(named, None) or str(Path.home() / ".npmrc")
        # A command could have made a path in the workspace lead to any file.
        real = users if within(users, rules.root) else os.path.realpath(users)
        settings = _npm_settings(rules, real)
        for path in covering.protected.secrets if hides else ():
            if path.endswith("npmrc") and (path in covering.changed or path not in covering.stand_ins):
                hidden = _npm_settings(rules, path)
                if path == f"{rules.root}/.npmrc":
                    settings += hidden
                if npmrc.ignores_scripts(hidden):
                    covering.variables["npm_config_ignore_scripts"] = "true"
        if settings:
            covering.variables["npm_config_userconfig"] = self._file(_joined(settings), mode=0o600)


def _git_lists(repository: Repository) -> dict[str, str]:
    """Where the user's ignore rules and attributes are."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    found = {key: str(usual / name) for key, name in _LISTS.items()}
    pattern = rf"^core\.({'|'.join(_LISTS)})$"
    fields = os.fsdecode(repository.ask("config", "-z", "--show-scope", "--path", "--get-regexp", pattern))
    for scope, key, value in re.findall(r"(\w+)\0core\.(\w+)\n([^\0]*)\0", fields):
        path = os.path.normpath(Path(repository.top, value))
        # A command can make a repository, with settings that name any file.
        if scope in ("global", "system") or within(path, repository.workspace):
            found[key] = path
    return found


def _git_identity(repository: Repository) -> bytes:
    """As settings. What the repository sets itself is left to it."""
    pattern = r"^(user|author|committer)\.(name|email)$"
    fields = repository.ask("config", "-z", "--show-scope", "--get-regexp", pattern)
    found = {}
    for scope, section, key, value in re.findall(rb"(\w+)\0(\w+)\.(\w+)\n([^\0]*)\0", fields):
        found[section, key] = _setting(section, key, value) if scope in (b"global", b"system") else b""
    return b"".join(found.values())


def _setting(section: bytes, key: bytes, value: bytes) -> bytes:
    quoted = re.sub(rb'["\\]', rb"\\\g<0>", value).replace(b"\n", rb"\n")
    return b'[%s]\n%s = "%s"\n' % (section, key, quoted)


def _npm_settings(rules: Rules, path: str) -> list[str]:
    content = disk.head(path, _MAX_SETTINGS, rules.root) or b""
    return npmrc.lines(content) if rules.is_listed(path) else npmrc.settings(content)


def _joined(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _literal(path: bytes) -> bytes:
    """A pattern of git's that matches this path."""
    return re.sub(rb"\s", b"[[:space:]]", re.sub(rb"[*?\[\\]", rb"\\\g<0>", path))
