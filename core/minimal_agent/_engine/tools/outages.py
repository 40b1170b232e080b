"""The names that a source's tools last had, so that they stay taken while it is down."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from ..._config.layers import Config
from ..._config.trusted import user_dir
from .base import AnyTool, LeftOut


class LastNames:
    def __init__(self, config: Config, plugin: str, source: object) -> None:
        key = ascii((str(config.workspace), config.agent, plugin, type(source).__qualname__))
        self._path = user_dir() / "tool-names" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"
        self.names: frozenset[str] | None = None
        """None if the source has never been seen whole."""
        with suppress(OSError, ValueError, TypeError):
            self.names = frozenset(map(str, json.loads(self._path.read_bytes())))
        self._entries_path = self._path.with_suffix(".entries")
        self._entries: dict[str, str] = {}
        """For each name, the bridge's entry that last had it."""
        with suppress(OSError, ValueError, TypeError):
            self._entries = dict(json.loads(self._entries_path.read_bytes()))

    def keep(self, names: Iterable[str]) -> None:
        if (now := frozenset(names)) != self.names:
            self.names = now
            _write(self._path, sorted(now))

    def held(self, tools: Iterable[AnyTool], lacks: Sequence[LeftOut]) -> dict[str, str]:
        """The names among `tools` that belong to another entry, which is down, each with that entry."""
        held, changed = {}, {}
        for tool in tools:
            entry, last = vars(tool).get("bridge_entry"), self._entries.get(tool.name)
            if not entry or entry == last:
                continue
            if last and any(each.what == last or each.what.startswith(f"{last}: the tool") for each in lacks):
                held[tool.name] = last
            else:
                changed[tool.name] = entry
        if changed:
            self._entries |= changed
            _write(self._entries_path, self._entries)
        return held


def _write(path: Path, value: object) -> None:
    with suppress(OSError):  # a later outage then counts as one of a source never seen
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{uuid4().hex}")
        draft.write_text(json.dumps(value), encoding="utf-8")
        draft.replace(path)


class Absent:
    """Holds a tool's claim to its name, and is never offered."""

    server = category = None

    def __init__(self, name: str) -> None:
        self.name = name
