"""Saying how a request differs from the nearest recorded one.

Recordings are committed, so they keep hashes of a request's lines, and not the lines.
"""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from minimal_agent.errors import scrub_credentials
from minimal_agent_plugins._shared.text import shortened

from .recordings import Recording
from .sameness import Fingerprint, digest

_HASHED_LINES = 200
_HASH = 4
_SHOWN_PARTS = 3
_SHOWN_LINES = 6


def outline(parts: Mapping[str, str]) -> dict[str, str]:
    """For each part of a request, a hash of it and a short one of each of its first lines."""
    return {
        name: f"{digest(text)[:8]} {''.join(map(_hash, text.splitlines()[:_HASHED_LINES]))}"
        for name, text in parts.items()
    }


def explain(asked: Fingerprint, unused: Sequence[Recording], every: Sequence[Recording]) -> str:
    """A few lines on the nearest of a case's `unused` recordings."""
    now = outline(asked.parts)

    def differing(recording: Recording) -> list[str]:
        return [name for name in now | recording.outline if now.get(name) != recording.outline.get(name)]

    if not unused:
        return "This repeat of the case has no further recording."
    nearest = min(unused, key=lambda each: len(differing(each)))
    names = differing(nearest)
    known = {_hash(line): line for each in every for line in each.asked.splitlines()}
    lines = ["Against the nearest recorded request (- recorded, + now):"]
    for name in names[:_SHOWN_PARTS]:
        if name not in now or name not in nearest.outline:
            lines.append(f"{'+' if name in now else '-'} {name}")
            continue
        changed = list(_changed_lines(nearest.outline[name], asked.parts[name], known))
        lines += [f"{name} differs:", *(changed[:_SHOWN_LINES] or ["  further down, or in its line ends"])]
    if len(names) > _SHOWN_PARTS:
        lines.append(f"and {len(names) - _SHOWN_PARTS} more parts")
    if not names:
        dates = [(old, new) for old, new in zip(nearest.dates, asked.dates, strict=False) if old != new]
        lines += [f"- {old}\n+ {new}" for old, new in dates[:_SHOWN_PARTS]] or [
            "the model's settings or the order of the tools differ"
        ]
    return "\n".join(lines)


def _changed_lines(recorded: str, text: str, known: Mapping[str, str]) -> Iterator[str]:
    hashes = recorded.partition(" ")[2]
    old = [hashes[at : at + _HASH] for at in range(0, len(hashes), _HASH)]
    lines = text.splitlines()[:_HASHED_LINES]
    shown = scrub_credentials(text).splitlines()
    if len(shown) != len(text.splitlines()):  # a credential of several lines
        shown = ["[redacted]"] * len(lines)
    matcher = SequenceMatcher(None, old, [_hash(line) for line in lines], autojunk=False)
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind != "equal":
            for at in range(old_start, old_end)[: _SHOWN_LINES // 2]:
                yield f"  - {shortened(known.get(old[at], f'(line {at + 1}, whose text is not kept)'), 200)}"
            yield from (f"  + {shortened(line, 200)}" for line in shown[start:end])


def _hash(line: str) -> str:
    return digest(line)[:_HASH]
