"""How the files differ from a snapshot, for a person to read. It blocks."""

import tempfile
from pathlib import Path

from minimal_agent.cli import markdown_block, markdown_code, markdown_text, printable
from minimal_agent_plugins._shared.paths import enclosing, within

from .changes import Comparison, unequal
from .excluded import SECRETS, is_generated, off_limits
from .snapshots import Entry, Snapshot, Snapshots
from .stamps import read_whole, stamp_of

MAX_PATCHES = 50
MAX_LISTED = 200
MAX_LINES = 2000
MAX_COLUMNS = 400


def describe_changes(
    snapshots: Snapshots, now: Snapshot, then: Snapshot, found: Comparison, under: str
) -> str:
    """As markdown. It is empty if nothing differs at or below the path `under`."""
    paths = [path for path in differing(now, then) if not under or within(path, under)]
    parts, room = [], MAX_LINES
    for number, path in enumerate(paths[:MAX_LISTED]):
        old, new = file_at(then, path), file_at(now, path)
        title = f"{markdown_code(path)} {_what_happened(old, new)}"
        if off_limits(f"{snapshots.workspace}/{path}", False) == SECRETS:
            parts.append(f"{title} (not shown: {SECRETS})")
        elif number >= MAX_PATCHES or room <= 0:
            parts.append(f"{title} (name it after `/diff` to see how)")
        else:
            lines = _patch(snapshots, snapshots.workspace / path, old, new)
            parts.append(title if lines == [] else _with_patch(title, lines, room))
            room -= len(lines or ())
    if len(paths) > MAX_LISTED:
        parts.append(f"And {len(paths) - MAX_LISTED:,} more files.")
    # A snapshot has no copy of these.
    others = [(each.path, f"moved to {each.source}") for each in found.changes if each.source]
    for each in found.untouched:
        if each.path not in paths and not is_generated(each.path):
            others.append((each.path, f"{'deleted' if each.missing else 'differs'} ({each.reason})"))
    others = [(path, text) for path, text in others if not under or within(path, under)]
    parts += [f"{markdown_code(path)} {markdown_text(text)}" for path, text in others[:MAX_LISTED]]
    return "\n\n".join(parts)


def file_at(snapshot: Snapshot, path: str) -> Entry | None:
    entry = snapshot.entries.get(path)
    return entry if entry and entry.kind != "folder" else None


def differing(now: Snapshot, then: Snapshot) -> list[str]:
    """Without what one side left out, which may well be the same."""
    return [
        path
        for path in unequal(now.entries, then.entries)
        if file_at(now, path) != file_at(then, path)
        and all(path in side.entries or not enclosing(path, side.left_out) for side in (now, then))
    ]


def _what_happened(old: Entry | None, new: Entry | None) -> str:
    if not (old and new):
        return "added" if new else "deleted"
    if old.kind != new.kind:
        return f"changed from a {old.kind} to a {new.kind}"
    return "changed" if old.mode == new.mode else f"changed, mode {old.mode:o} to {new.mode:o}"


def _patch(snapshots: Snapshots, file: Path, old: Entry | None, new: Entry | None) -> list[str] | None:
    """The lines of its hunks, or None if it is binary. Git makes them, since difflib can take minutes."""
    git, before = snapshots.git(), b""
    if old:
        with snapshots.reading([old.blob]) as read:
            before = read(old.blob)
    after = read_whole(str(file), stamp_of(file.lstat())) if new else b""
    if b"\0" in before or b"\0" in after:
        return None
    with tempfile.TemporaryDirectory(dir=git.directory) as folder:
        Path(folder, "old").write_bytes(before)
        Path(folder, "new").write_bytes(after)
        patch = git.run("diff", "--no-index", "--", "old", "new", cwd=folder, ok=(0, 1))
    lines = patch.decode(errors="replace").split("\n")[:-1]
    start = next((index for index, line in enumerate(lines) if line.startswith("@@")), len(lines))
    return lines[start:]


def _with_patch(title: str, lines: list[str] | None, room: int) -> str:
    if lines is None:
        return f"{title} (binary)"
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    shown = [line if len(line) <= MAX_COLUMNS else f"{line[:MAX_COLUMNS]}…" for line in lines[:room]]
    block = markdown_block(printable("\n".join(shown) + "\n").removesuffix("\n"), "diff")
    more = f"\n\nAnd {len(lines) - room:,} more lines." if len(lines) > room else ""
    return f"{title}, +{added:,} -{removed:,}\n\n{block}{more}"
