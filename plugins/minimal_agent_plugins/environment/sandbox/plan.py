"""What one command may reach. It looks at the disk, so it blocks."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from attrs import frozen

from minimal_agent_plugins._shared.paths import outermost, within, within_any

from ..covers import Covering, Covers
from ..outside import expanded, shared_git_folder, writable_outside
from ..protected import Surveyor
from ..rules import Rules
from ..throwaway import Throwaway

# Commands see only what is listed, since a secret elsewhere can have any name.
_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /sys /nix/store /snap /System /Library /Applications"
_SYSTEM_SECRETS = """/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private
/etc/pki/tls/private /etc/letsencrypt /etc/krb5.keytab /Library/Keychains"""
_IN_HOME = """.gitconfig .config/git/config .config/git/ignore .config/git/attributes .gitignore_global
.pyenv .rbenv .nvm .volta .rustup .sdkman .asdf .local/lib .local/pipx .local/share/uv/python
.local/share/uv/tools .local/share/pipx .local/share/mise .local/share/virtualenvs .virtualenvs
.cache/pypoetry/virtualenvs .cargo/registry go/pkg/mod .m2/repository"""
_VARIABLES = "VIRTUAL_ENV CONDA_PREFIX JAVA_HOME GOROOT PYENV_ROOT RUSTUP_HOME SSL_CERT_FILE SSL_CERT_DIR"


@frozen
class SandboxPlan:
    workspace: str
    temp: str
    writable: Sequence[str]
    """The workspace, and what else may be written. These and `readable` have no links in them."""
    readable: Sequence[str]
    links: Mapping[str, str]
    """Other names of those paths."""
    covering: Covering
    network: bool
    throwaway: Throwaway | None = None
    """For a read-only command, which has nothing in `writable` and can only read `temp`."""


@frozen
class Launch:
    prefix: Sequence[str]
    """What goes before the command's own arguments."""
    temp: str
    """The private folder, as the command knows it."""
    around: Callable[[Callable[[], Any]], Any] = lambda start: start()
    """Calls what starts the process, and returns its result."""


class Backend(ABC):
    """One session's sandbox. The calls block."""

    name: ClassVar[str]
    complete: ClassVar[bool]
    """Whether it enforces the whole plan."""
    mounts: ClassVar[bool]
    """Whether it can put a stand-in over a hidden path."""
    read_only: ClassVar[bool] = False
    """Whether it enforces a plan in which nothing is writable."""

    def __init__(self) -> None:
        self.covers = Covers()

    @staticmethod
    @abstractmethod
    def missing() -> str | None:
        """Why it cannot be here, as far as a glance tells."""

    @staticmethod
    @abstractmethod
    def describe() -> str: ...

    @abstractmethod
    def launch(self, plan: SandboxPlan) -> Launch: ...

    def close(self) -> None:
        self.covers.close()

    def plan(
        self,
        rules: Rules,
        variables: Mapping[str, str],
        readable: Sequence[str],
        outside: Sequence[str],
        *,
        network: bool,
        read_only: bool = False,
    ) -> SandboxPlan:
        root, home, covers = rules.root, os.path.realpath(Path.home()), self.covers
        writable = [root, *(shared_git_folder(root) if read_only else writable_outside(rules, outside))]
        named = _resolved([*map(expanded, readable), *_enclosing_repository(root, home)])
        if read_only:
            named |= {path: path for path in writable}
            writable = []
        tools = _resolved([path for path in _toolchains(home) if not within(path, root)])
        for given, real in list(tools.items()):
            is_allowed = real.endswith(".pem") or rules.may_read(real)
            if within(home, real) or within(real, root) or not is_allowed:
                del tools[given]
        # The system's own subfolders, such as its hundreds of certificates, are not worth a look each time.
        shallow = sorted({real for real in tools.values() if not real.startswith(("/etc/", "/usr/"))})
        protected = Surveyor(rules, writable, covers.listed).survey([*named.values()], shallow, covers.folder)
        seen = [*tools.values(), *named.values()]
        private = [*_SYSTEM_SECRETS.split(), *([rules.records] if rules.records else [])]
        for real in _resolved(private).values():
            if within_any(real, seen) and not within_any(real, protected.hidden) and not within(root, real):
                protected.hidden.add(real)
        links = {given: real for given, real in (tools | named).items() if given != real}
        covering = covers.cover(rules, protected, variables, mounts=self.mounts, hides=self.complete)
        readable = outermost([*seen, covers.folder])
        throwaway = None
        if read_only:
            throwaway = Throwaway(covers.temp, Surveyor(rules, [], covers.listed).channels(covers.temp))
            covering.discarded = throwaway.discarded
        writable = outermost(writable)
        return SandboxPlan(root, covers.temp, writable, readable, links, covering, network, throwaway)


def _resolved(paths: Sequence[str]) -> dict[str, str]:
    return {path: os.path.realpath(path) for path in dict.fromkeys(paths) if os.access(path, os.F_OK)}


def _toolchains(home: str) -> Iterator[str]:
    yield from (*_SYSTEM.split(), "/etc/resolv.conf", *map(os.path.normpath, (sys.prefix, sys.base_prefix)))
    yield from (f"{home}/{name}" for name in _IN_HOME.split())
    named = [os.environ.get(name, "") for name in _VARIABLES.split()]
    for path in filter(os.path.isabs, [*named, *os.get_exec_path()]):
        yield (path := os.path.normpath(path))
        prefix, _, name = path.rpartition("/")
        if name in ("bin", "shims") and _is_installation(prefix):
            yield prefix


def _is_installation(prefix: str) -> bool:
    """Programs need what is installed beside them, but a project's bin folder says nothing of the rest."""
    if not prefix or prefix.endswith("/.local"):
        return False
    has_libraries = any(os.access(f"{prefix}/{each}", os.F_OK) for each in ("lib", "libexec"))
    return has_libraries and not os.access(f"{prefix}/.git", os.F_OK)


def _enclosing_repository(root: str, home: str) -> list[str]:
    for folder in (Path(root), *Path(root).parents):
        if within(home, str(folder)):
            break
        if os.path.exists(folder / ".git/HEAD"):  # noqa: PTH110
            return [] if str(folder) == root else [str(folder)]
    return []
