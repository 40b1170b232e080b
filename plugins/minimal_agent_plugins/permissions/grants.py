"""The answers that are saved for a workspace."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import lru_cache
from pathlib import Path
from typing import ClassVar

from attrs import asdict, frozen

from minimal_agent import MinimalAgentError
from minimal_agent.config import user_dir
from minimal_agent.plugins import ForgetRequest, off_loop, owner_key
from minimal_agent_plugins._shared.files import replace_file
from minimal_agent_plugins._shared.log import log

FORMAT = 1
OWNER = "owner"
PREFIX = "sandboxed commands that start with"


@frozen
class Grant:
    """A lasting permission for one tool in one workspace."""

    workspace: str
    tool: str
    target: str
    """What it is limited to, as JSON pairs: an owner's key, a command, hosts, outside paths, an agent."""

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:16]

    @property
    def owner_key(self) -> str | None:
        """Of the owner whose sessions alone it applies to. None is the shared space."""
        return dict(self._limits).get(OWNER)

    def belongs_to(self, owner: str | None) -> bool:
        """None is the shared space."""
        return self.owner_key == (owner and owner_key(owner))

    @property
    def _limits(self) -> list[tuple[str, str]]:
        return [(kind, target) for kind, target in json.loads(self.target or "[]")]

    def __str__(self) -> str:
        # An owner is not shown where the service keeps its sessions.
        unsaid = (OWNER, "sessions in") if self.owner_key else ()
        reached = (f"{kind}: {target}".strip(": ") for kind, target in self._limits if kind not in unsaid)
        return " ".join([self.tool, *reached])


class Grants(ABC):
    """The saved ones. The calls block."""

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    def saved(self) -> list[Grant]:
        """Those of every workspace."""

    def standing(self, ids: Collection[str]) -> set[str]:
        """Those of these ids that are saved. Override it to look up only them."""
        return {grant.id for grant in self.saved()}.intersection(ids)

    @abstractmethod
    def save(self, grant: Grant) -> None:
        """Store a grant."""

    @abstractmethod
    def revoke(self, grant: Grant) -> None:
        """Remove a grant, if it is stored."""


class FileGrants(Grants):
    """In the user's own folder, so that no repository can bring its own."""

    def saved(self) -> list[Grant]:
        return list(self._by_id().values())

    def standing(self, ids: Collection[str]) -> set[str]:
        saved = self._by_id()
        return {each for each in ids if each in saved}

    def _by_id(self) -> dict[str, Grant]:
        path = user_dir() / "grants.json"
        try:
            return _parsed(path, path.read_bytes())
        except FileNotFoundError:
            return {}

    def save(self, grant: Grant) -> None:
        self._change(lambda grants: [*(each for each in grants if each != grant), grant])

    def revoke(self, grant: Grant) -> None:
        self._change(lambda grants: [each for each in grants if each != grant])

    def _change(self, change: Callable[[list[Grant]], list[Grant]]) -> None:
        from filelock import FileLock

        user_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(user_dir() / "grants.lock", timeout=10):
            stored = {"format": FORMAT, "grants": [asdict(each) for each in change(self.saved())]}
            replace_file(user_dir() / "grants.json", json.dumps(stored, indent=1).encode(), 0o600)


@lru_cache(maxsize=1)
def _parsed(path: Path, content: bytes) -> dict[str, Grant]:
    """The file is read for each check, so that a revocation holds at once. It seldom changes."""
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise MinimalAgentError(f"{path} is from a newer version. Upgrade minimal-agent.")
        grants = [Grant(**each) for each in stored["grants"]]
    except (ValueError, LookupError, TypeError):
        raise MinimalAgentError(f"{path} is damaged. Mend it, or delete it to be asked again.") from None
    return {grant.id: grant for grant in grants}


async def standing_grants(grants: Grants, ids: Collection[str]) -> set[str]:
    """Those of these ids that are saved. Grants that cannot be read are not given."""
    try:
        return await off_loop(grants.standing, ids)
    except (MinimalAgentError, OSError) as error:
        log.warning("No saved permission applies: %s", error)
        return set()


async def forget_grants(request: ForgetRequest) -> dict[str, int]:
    def revoke_all(store: Grants) -> int:
        own = [each for each in store.saved() if each.belongs_to(request.owner)]
        for each in own:
            store.revoke(each)
        return len(own)

    # The file may be left from before another store was chosen.
    stores = request.service(Grants), FileGrants()  # type: ignore[type-abstract]
    return {"grants": sum([await off_loop(revoke_all, each) for each in stores])}
