"""The names that a source's tools last had, so that they stay taken while it is down."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from uuid import uuid4

from ..._config.layers import Config
from ..._config.trusted import user_dir


class LastNames:
    def __init__(self, config: Config, plugin: str, source: object) -> None:
        key = ascii((str(config.workspace), config.agent, plugin, type(source).__qualname__))
        self._path = user_dir() / "tool-names" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        self.names: frozenset[str] | None = None
        """None if the source has never been seen whole."""
        with suppress(OSError, ValueError, TypeError):
            self.names = frozenset(map(str, json.loads(self._path.read_bytes())))

    def keep(self, names: Iterable[str]) -> None:
        if (now := frozenset(names)) != self.names:
            self.names = now
            with suppress(OSError):  # a later outage then counts as one of a source never seen
                self._path.parent.mkdir(parents=True, exist_ok=True)
                draft = self._path.with_suffix(f".{uuid4().hex}")
                draft.write_text(json.dumps(sorted(now)), encoding="utf-8")
                draft.replace(self._path)


class Absent:
    """Holds a tool's claim to its name, and is never offered."""

    server = category = None

    def __init__(self, name: str) -> None:
        self.name = name
