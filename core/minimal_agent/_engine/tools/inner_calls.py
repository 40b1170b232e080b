"""The calls that a tool makes with `dispatch`, and what the model is told of them if that tool fails."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from attrs import define

from ..._storage.log import Record

CallOutcome = Literal["ran", "failed", "refused", "not_run", "unknown", "waiting"]
KEPT_CHARS = 1000
SHOWN_CHARS = 100
_NAME_OR_NUMBER = re.compile(r'"?[\w.@:/+-]{0,64}"?')


@define(kw_only=True)
class InnerCall:
    id: str
    parent: str
    name: str
    arguments: dict[str, Any]
    outcome: CallOutcome = "waiting"
    text: str | None = None
    read_only: bool = False
    external: bool = False


def by_parent(records: Iterable[Record], first_line: int) -> dict[str, list[InnerCall]]:
    """From the records of `Outcomes`. A provider may have used the same ids before `first_line`."""
    found: dict[str, list[InnerCall]] = {}
    latest: dict[str, InnerCall] = {}
    for record in records:
        if record.at <= first_line or "inner" not in record.data:
            continue
        id, facts = record.data["id"], record.data["inner"]
        call = latest.get(id)
        is_taken_up = call and call.text is None and (call.outcome == "waiting" or call.read_only)
        if "parent" in facts and not is_taken_up:
            latest[id] = InnerCall(id=id, **facts)
            found.setdefault(facts["parent"], []).append(latest[id])
        elif call:
            for key, value in facts.items():
                setattr(call, key, value)
    return found


def report(calls: Sequence[InnerCall]) -> str:
    """Every call that can have an effect, with its arguments, and a count of the others."""
    reads = Counter(call.name for call in calls if call.read_only)
    is_external = any(call.external for call in calls)
    groups: dict[tuple[str, str, tuple[str, ...]], list[InnerCall]] = {}
    for call in calls:
        if not call.read_only:
            outcome: str = "not run" if call.outcome == "waiting" else call.outcome
            groups.setdefault((call.name, outcome, tuple(call.arguments)), []).append(call)
    lines = ["It made these calls, and no others. Do not repeat those that ran:"]
    for (name, outcome, keys), group in groups.items():
        names = ", ".join(_shown(key, is_external).strip('"') for key in keys)
        rows = [", ".join(_shown(call.arguments[key], is_external) for key in keys) for call in group]
        lines.append(f"- {name}({names}), {len(group)} {outcome}: " + " ".join(f"({row})" for row in rows))
    lines += [f"- {name}, {count} read-only" for name, count in reads.items()]
    return "\n".join(lines)


def _shown(value: Any, is_external: bool) -> str:
    text = json.dumps(value, ensure_ascii=False)
    if is_external and not _NAME_OR_NUMBER.fullmatch(text):
        return "..."  # no guard fences the report, and this may quote an external result
    return text if len(text) <= SHOWN_CHARS else f"{text[:SHOWN_CHARS]}..."
