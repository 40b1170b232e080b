"""Which paths the model may read and write. Letter case never matters, as it may not to the disk."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from minimal_agent.tools import ToolError
from minimal_agent_plugins._shared.paths import within, within_any

from .api import PathPolicy, Refused
from .installation import INSTALLATION_REASON, installed_in
from .names import CREDENTIALS, ENV_FILES, GIT, NEVER_WRITTEN, SECRET, SETTINGS, TELLING_FOLDER, secret_rules

if TYPE_CHECKING:
    from .harmless import CommittedFiles

MAX_PATH = 4096
# Where one of these is a link, its target is protected in its place.
_LINKABLE = {
    ".env": ENV_FILES,
    "minimal_agent.toml": SETTINGS,
    ".minimal_agent": SETTINGS,
    ".mcp.json": SETTINGS,
    ".git": GIT,
    ".git/hooks": GIT,
    ".git/config": GIT,
}


class Rules:
    """The rules as they stand for one workspace at one moment. It looks at the disk, so it blocks."""

    def __init__(
        self,
        workspace: Path,
        records: Path | None,
        readable: Sequence[Path],
        policy: PathPolicy | None = None,
        unhide: Sequence[str] = (),
    ) -> None:
        self._unhide = unhide
        self._policy = policy
        self.root = os.path.realpath(workspace)
        if not Path(self.root).is_dir():
            raise ToolError(f"The workspace {workspace} is not a folder.")
        self._readable = [os.path.realpath(folder) for folder in readable]
        self.records = os.path.realpath(records) if records else None
        self._records = self.records.casefold() if self.records else None
        self._records_hold_workspace = bool(self._records and within(self.root.casefold(), self._records))
        self._linked = [
            (os.path.realpath(link).casefold(), rule)
            for name, rule in _LINKABLE.items()
            if os.path.islink(link := f"{self.root}/{name}")  # noqa: PTH114
        ]

    @cached_property
    def installation(self) -> list[str]:
        return installed_in(self.root)

    @cached_property
    def harmless(self) -> "CommittedFiles":
        from .harmless import harmless_in

        return harmless_in(self.root)

    def is_listed(self, absolute: str) -> bool:
        """Whether `environment.unhide` names a path, a folder above it or something in it."""
        if not self._unhide:
            return False
        from wcmatch import glob

        for given in self._unhide:
            start = os.path.realpath(Path.home()) if given.startswith("~/") else self.root
            pattern = os.path.normpath(Path(glob.escape(start), given.removeprefix("~/")))
            matches = glob.globmatch(absolute, [pattern, f"{pattern}/**"], flags=glob.GLOBSTAR | glob.DOTGLOB)
            if matches or within(pattern, glob.escape(absolute)):
                return True
        return False

    def _is_exempt(self, absolute: str) -> bool:
        is_listed = self.is_listed(absolute) or self.is_listed(os.path.realpath(absolute))
        return is_listed or absolute in self.harmless

    def locate(self, path: str, *, writing: bool = False) -> tuple[str, str]:
        """The allowed folder that holds a path, and the path itself with every link resolved."""
        if len(path) > MAX_PATH or re.search("[\0\ud800-\udc7f\udd00-\udfff]", path):
            raise ToolError(f"{path[:80]!r} is not a valid path.")
        given = f"{Path.home()}{path[1:]}" if path == "~" or path.startswith("~/") else path
        given = given if given.startswith("/") else f"{self.root}/{given}"
        real = os.path.realpath(given)
        folders = [self.root] if writing else [self.root, *self._readable]
        home = next((folder for folder in folders if within(real, folder)), None)
        if home is None:
            raise Refused(
                path, "workspace", f"it leads outside the workspace, {self.root}. Use a path inside it."
            )
        for form in {real, os.path.normpath(given)}:
            self.check(form, shown=path, writing=writing)
        return home, real

    def check(self, absolute: str, *, shown: str, writing: bool = False) -> None:
        """Apply the rules that go by name."""
        folded = absolute.casefold()
        for rule in secret_rules(absolute):
            # Virtual environments are sometimes called .env.
            if rule is CREDENTIALS or not Path(absolute).is_dir():
                if self._is_exempt(absolute):
                    break
                raise Refused(shown, rule.name, rule.reason)
        if writing:
            # A workspace may itself be somewhere below such a folder, as a worktree is.
            below = absolute.removeprefix(self.root.rpartition("/")[0])
            for rule in NEVER_WRITTEN:
                if rule.pattern.search(below):
                    raise Refused(shown, rule.name, rule.reason)
            if within_any(folded, map(str.casefold, self.installation)):
                raise Refused(shown, "installation", INSTALLATION_REASON)
        for target, rule in self._linked:
            if rule is ENV_FILES:
                refused = folded == target and not (Path(absolute).is_dir() or self._is_exempt(absolute))
            else:
                refused = writing and within(folded, target)
            if refused:
                raise Refused(shown, rule.name, rule.reason)
        if self._policy and (reason := self._policy.refusal(self.root, absolute, writing=writing)):
            raise Refused(shown, "permissions.deny", reason)
        if self._is_record(absolute):
            raise Refused(shown, "session-records", "sessions' records are kept from the model.")

    def may_read(self, absolute: str) -> bool:
        try:
            self.check(absolute, shown=absolute)
        except Refused:
            return False
        return True

    def may_read_in(self, folder: str) -> Callable[[str], bool]:
        """`may_read` for the names in one folder. In most folders, few names need every rule."""
        above, folded = f"{folder.rstrip('/')}/", folder.casefold()
        closed = [target for target, _ in self._linked] + ([self._records] if self._records else [])
        is_ordinary = not (
            TELLING_FOLDER.pattern.search(folder)
            or any(within(place, folded) or within(folded, place) for place in closed)
        )

        is_secret = SECRET.pattern.match

        def may_read(name: str) -> bool:
            if not is_ordinary or is_secret(f"/{name}"):
                return self.may_read(above + name)
            return not (self._policy and self._policy.refusal(self.root, above + name, writing=False))

        return may_read

    def denies_reading(self, absolute: str) -> bool:
        """Whether it is closed whatever its name: by the user's own rules, or as a session's record."""
        denied = self._policy and self._policy.refusal(self.root, absolute, writing=False)
        return bool(denied) or self._is_record(absolute) or absolute.endswith("/.minimal_agent/sessions")

    def denies_writing(self, absolute: str) -> bool:
        """Whether the user's own rules do."""
        return bool(self._policy and self._policy.refusal(self.root, absolute, writing=True))

    def denied_places(self) -> Sequence[tuple[str, bool]]:
        return self._policy.places(self.root) if self._policy else ()

    def _is_record(self, absolute: str) -> bool:
        if "/.minimal_agent/owners/" in f"{absolute.casefold()}/":  # each owner's memories
            return True
        if self._records is None or not within(absolute.casefold(), self._records):
            return False
        if not self._records_hold_workspace:
            return True
        session = Path(*Path(absolute).parts[: len(Path(self._records).parts) + 1])
        return os.path.lexists(session / "session.json")

    def shown(self, real: str) -> str:
        return (real[len(self.root) :].lstrip("/") or ".") if within(real, self.root) else real
