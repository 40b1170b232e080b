"""The answers that are saved for a workspace."""

import hashlib
import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from attrs import asdict, frozen

from minimal_agent import MinimalAgentError
from minimal_agent.config import user_dir
from minimal_agent_plugins._shared.files import replace_file

FORMAT = 1


@frozen
class Grant:
    """A lasting permission for one tool in one workspace."""

    workspace: str
    tool: str
    target: str
    """What it is limited to, as JSON pairs: a command, hosts, outside paths, an agent. It may be empty."""

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps(asdict(self)).encode()).hexdigest()[:16]

    def __str__(self) -> str:
        reached = (f"{kind}: {target}".strip(": ") for kind, target in json.loads(self.target or "[]"))
        return " ".join([self.tool, *reached])


class Grants(ABC):
    """The saved ones. The calls block."""

    lifetime: ClassVar[str] = "process"

    @abstractmethod
    def saved(self) -> list[Grant]:
        """Those of every workspace."""

    @abstractmethod
    def save(self, grant: Grant) -> None:
        """Store a grant."""

    @abstractmethod
    def revoke(self, grant: Grant) -> None:
        """Remove a grant, if it is stored."""


class FileGrants(Grants):
    """In the user's own folder, so that no repository can bring its own."""

    def saved(self) -> list[Grant]:
        path = user_dir() / "grants.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise MinimalAgentError(f"{path} is from a newer version. Upgrade minimal-agent.")
            return [Grant(**each) for each in stored["grants"]]
        except FileNotFoundError:
            return []
        except (ValueError, LookupError, TypeError):
            raise MinimalAgentError(f"{path} is damaged. Mend it, or delete it to be asked again.") from None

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


def load_grants(grants: Grants) -> list[Grant]:
    """Grants that cannot be read are not given."""
    try:
        return grants.saved()
    except (MinimalAgentError, OSError) as error:
        logging.getLogger("minimal_agent").warning("No saved permission applies: %s", error)
        return []
