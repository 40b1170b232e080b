"""How the files differ from a snapshot, for a person to read. It blocks."""

import tempfile
from collections import defaultdict
from pathlib import Path
from posixpath import basename

from minimal_agent.cli import markdown_block, markdown_code, markdown_text, one_line, printable
from minimal_agent_plugins._shared.paths import enclosing, within

from .changes import Comparison, unequal
from .excluded import SECRETS, is_generated, off_limits
from .git import blob_id
from .snapshots import Entry, Snapshot, Snapshots
from .stamps import read_whole, stamp_of

MAX_PATCHES = 50
MAX_LISTED = 200
MAX_LINES = 2000
MAX_COLUMNS = 400
_EMPTY = blob_id(b"")


def describe_changes(
    snapshots: Snapshots, now: Snapshot, then: Snapshot, found: Comparison, under: str, markdown: bool
) -> str:
    """It is empty if nothing differs at or below the path `under`."""
    code, text = (markdown_code, markdown_text) if markdown else (_plain, _plain)

    def asked_for(*paths: str) -> bool:
        return not under or any(within(path, under) for path in paths)

    every = differing(now, then)
    moves = _moves(every, now, then)
    arrived = set(moves.values())
    paths = [path for path in every if path not in arrived and asked_for(path, moves.get(path, path))]
    parts, room = [], MAX_LINES
    with_patches = 0
    for path in paths[:MAX_LISTED]:
        old, new = file_at(then, path), file_at(now, path)
        title = f"{code(path)} {_what_happened(old, new)}"
        if path in moves:
            parts.append(f"{code(path)} moved to {code(moves[path])}")
        elif off_limits(f"{snapshots.workspace}/{path}", False) == SECRETS:
            parts.append(f"{title} (not shown: {SECRETS})")
        elif with_patches >= MAX_PATCHES or room <= 0:
            parts.append(f"{title} (give its path to see how)")
        else:
            lines = _patch(snapshots, snapshots.workspace / path, old, new)
            parts.append(title if lines == [] else _with_patch(title, lines, room, markdown))
            room -= len(lines or ())
            with_patches += 1
    if len(paths) > MAX_LISTED:
        parts.append(f"And {len(paths) - MAX_LISTED:,} more files.")
    # A snapshot has no copy of these.
    others = [
        (each.path, f"moved to {each.source}")
        for each in found.changes
        if each.source and asked_for(each.path, each.source)
    ]
    for each in found.untouched:
        if each.path not in every and not is_generated(each.path) and asked_for(each.path):
            others.append((each.path, f"{'deleted' if each.missing else 'differs'} ({each.reason})"))
    parts += [f"{code(path)} {text(what)}" for path, what in others[:MAX_LISTED]]
    return "\n\n".join(parts)


def _plain(text: str) -> str:
    return one_line(text, MAX_COLUMNS)


def _moves(paths: list[str], now: Snapshot, then: Snapshot) -> dict[str, str]:
    """For each deleted file, an added one with the same bytes and mode: of the same name, if there is one."""
    gone = {path: old for path in paths if (old := file_at(then, path)) and not file_at(now, path)}
    added = {path: new for path in paths if (new := file_at(now, path)) and not file_at(then, path)}
    moves = {}
    for by_name in (True, False):
        places = defaultdict[tuple[Entry, str], list[str]](list)
        for path, entry in reversed(added.items()):
            places[entry, basename(path) if by_name else ""].append(path)
        for path, entry in gone.items():
            same = places[entry, basename(path) if by_name else ""]
            # Any two empty files are alike.
            if same and path not in moves and (by_name or entry.blob != _EMPTY):
                moves[path] = same.pop()
                del added[moves[path]]
    return moves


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


def _with_patch(title: str, lines: list[str] | None, room: int, markdown: bool) -> str:
    if lines is None:
        return f"{title} (binary)"
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    shown = [line if len(line) <= MAX_COLUMNS else f"{line[:MAX_COLUMNS]}…" for line in lines[:room]]
    patch = printable("\n".join(shown) + "\n").removesuffix("\n")
    block = "\n" + markdown_block(patch, "diff") if markdown else patch
    more = f"\n\nAnd {len(lines) - room:,} more lines." if len(lines) > room else ""
    return f"{title}, +{added:,} -{removed:,}\n{block}{more}"
