"""The attempts of an eval that has not ended, so that the next one goes on from there."""

import hashlib
import re
import sys
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from minimal_agent import Agent
from minimal_agent_plugins._shared.files import replace_file

from .cases import Case
from .results import Attempt
from .servers import server_of

FOLDER = Path(".minimal_agent", "evals", "unfinished")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Unfinished:
    """An attempt is kept under a key of all that it is known to depend on. The methods block."""

    def __init__(self, project: Path, *conditions: object) -> None:
        self._folder = project / FOLDER
        self._conditions = _digest(conditions, _loaded_code(project))
        self._keys: list[str] = []

    def key(self, case: Case, variant: object, agent: Agent | None, repeat: int) -> str:
        files = _stamps(sorted(case.folder.rglob("*"))) if case.folder else []
        setup = agent and (
            (agent.llm.backend, agent.llm.endpoint.model, agent.spec.prompt, agent.spec.options),
            (agent.spec.max_turns, [each.name for each in agent.spec.tools], agent.runtime.plugins.names),
            (server_of(agent.llm.endpoint), agent.runtime.config.layers),
        )
        self._keys.append(_digest(self._conditions, case, files, variant, setup, repeat))
        return self._keys[-1]

    def get(self, key: str) -> Attempt | None:
        with suppress(FileNotFoundError, ValidationError):
            return Attempt.model_validate_json((self._folder / key).read_bytes())
        return None

    def keep(self, key: str, attempt: Attempt) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / ".gitignore").write_text("*\n")
        replace_file(self._folder / key, attempt.model_dump_json().encode(), 0o600)

    def clear(self) -> None:
        """The eval has ended, so the next one runs every case."""
        for key in self._keys:
            (self._folder / key).unlink(missing_ok=True)


def _digest(*values: object) -> str:
    # An object's address differs in each process.
    return hashlib.sha256(_ADDRESS.sub("", ascii(values)).encode()).hexdigest()


def _loaded_code(project: Path) -> list[tuple[str, int, int]]:
    """The project's own modules, where its tools and check functions are."""
    files = {vars(each).get("__file__") for each in list(sys.modules.values()) if hasattr(each, "__dict__")}
    own = [each for each in files if isinstance(each, str) and each.startswith(str(project))]
    return _stamps([Path(each) for each in sorted(own) if "site-packages" not in each])


def _stamps(paths: list[Path]) -> list[tuple[str, int, int]]:
    stamps = []
    for path in paths:
        with suppress(FileNotFoundError):
            stat = path.lstat()
            stamps.append((str(path), stat.st_size, stat.st_mtime_ns))
    return stamps
