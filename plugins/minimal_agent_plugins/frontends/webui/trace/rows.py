"""The rows of a trace."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

from attrs import asdict, define, field

Kind = Literal["run", "call", "tool", "agent"]
SHOWN_CHARS = 300


@define(kw_only=True, eq=False)
class Row:
    """Something that took time. Times are milliseconds since the epoch."""

    key: str
    kind: Kind
    name: str
    parent: "Row | None"
    start: int
    end: int | None = None
    status: str = "running"
    about: str = ""
    error: str | None = None
    labels: list[str] = field(factory=list)
    target: dict[str, str | None] = field(factory=dict)
    """The ids that a link names it by."""
    inner: bool = False
    """Whether another tool called it."""
    totals: Counter[str] = field(factory=Counter)
    """A call's own. A run's and a sub-agent's include all below them."""

    def shown(self) -> dict[str, Any]:
        values = asdict(self, recurse=False, filter=lambda _, value: bool(value))
        about = self.about if len(self.about) <= SHOWN_CHARS else f"{self.about[:SHOWN_CHARS]}…"
        return values | {"parent": self.parent and self.parent.key, "about": about}


class Rows:
    """The session's totals, and the rows that have changed since they were last taken."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.calls: dict[str | None, Row] = {}
        """By id, with those of sub-agents."""
        self._changed: dict[str, Row] = {}

    def change(self, row: Row, **values: Any) -> Row:
        for name, value in values.items():
            setattr(row, name, value)
        self._changed[row.key] = row
        return row

    def take(self) -> list[dict[str, Any]]:
        changed, self._changed = self._changed, {}
        return [row.shown() for row in changed.values()]

    def count(self, row: Row, **amounts: Any) -> None:
        self.totals.update(amounts)
        above: Row | None = row
        while above:
            if above is row or above.kind in ("run", "agent"):
                self.change(above).totals.update(amounts)
            above = above.parent

    def bill(self, row: Row, usage: Mapping[str, Any]) -> None:
        self.count(
            row,
            input=usage.get("prompt_tokens") or 0,
            output=usage.get("completion_tokens") or 0,
            cached=usage.get("cached_tokens") or 0,
            cost=usage.get("cost_usd") or 0,
            unpriced=int(usage.get("cost_usd") is None),
            estimated=int(bool(usage.get("estimated"))),
        )
