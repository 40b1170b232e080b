"""A file's new bytes, worked out from its old ones. Nothing here touches a disk."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Sequence

from minimal_agent.tools import ToolError

from .lookalikes import difference, respelt
from .tracking import MAX_WHOLE


class NotFound(ToolError):
    """The text to replace is not there."""


def encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"The text has a lone surrogate at character {error.start}.") from None


def _lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def rewritten(before: bytes | None, content: str) -> bytes:
    """`content`, with the BOM and the line ends that read_file does not show."""
    after = encode(content)
    if before and after:
        if not _is_utf8(before):
            raise ToolError("The file is not UTF-8, and this would change its encoding. Use edit_file.")
        if b"\r" not in after and 2 * before.count(b"\r\n") > before.count(b"\n"):
            after = after.replace(b"\n", b"\r\n")
        if before.startswith(BOM_UTF8):
            after = BOM_UTF8 + after.removeprefix(BOM_UTF8)
    return after


def edited(
    before: bytes, old_string: str, new_string: str, replace_all: bool = False, *, cells: bool = False
) -> tuple[bytes, str | None]:
    """Replace the one match, or all. Returns the new bytes, and anything that the model should be told.

    LF and CRLF match each other, and only the bytes that differ change. With `cells`, `before` is a
    notebook's sources, whose line numbers mean nothing.
    """
    text, old, new = _lf(before), _lf(encode(old_string)), _lf(encode(new_string))
    if not old and before.removeprefix(BOM_UTF8):
        raise ToolError("old_string is empty. Give the text to replace.")
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    note = None
    if old not in text:
        old, new = _as_in_file(text, old, new, cells)
        note = "The file has other tabs or spaces than old_string, and new_string was given the same."
    start = text.find(old) if old else len(text)
    starts = [start]
    if replace_all and old:
        count = text.count(old)
        if len(before) + count * (len(new) - len(old)) > MAX_WHOLE:
            raise ToolError(f"That would make the file over {MAX_WHOLE // 1024**2} MiB. Use a command.")
        starts = [match.start() for match in re.finditer(re.escape(old), text)]
        note = note or f"Replaced {count:,} match{'es' * (count > 1)}."
    elif (second := text.find(old, start + 1)) >= 0:
        lines = " and ".join(str(text.count(b"\n", 0, at) + 1) for at in (start, second))
        where = "" if cells else f", first on lines {lines}"
        raise ToolError(
            f"old_string matches {max(text.count(old), 2)} times{where}. "
            "Add the text around it until it matches once, or set replace_all."
        )
    if not new.isascii() and not _is_utf8(before):
        raise ToolError("The file is not UTF-8, so only ASCII text can be put in without mixing encodings.")
    return _replaced(before, starts, old, new), note


def _as_in_file(text: bytes, old: bytes, new: bytes, cells: bool) -> tuple[bytes, bytes]:
    """For an `old` that is not in the text as it was typed."""
    content = text.decode("utf-8-sig", "surrogateescape")
    if found := respelt(content, old.decode(), new.decode()):
        return found[0].encode(), found[1].encode()
    hint = None if cells else difference(content, old.decode())
    hint = hint or "Copy it exactly, with its indentation and without line numbers."
    if not _is_utf8(text):
        hint += " Leave out bytes shown like \\xe9: the file is not UTF-8."
    raise NotFound(f"old_string was not found. {hint}")


def _replaced(before: bytes, starts: list[int], old: bytes, new: bytes) -> bytes:
    """`starts` count as if every line ended in LF."""
    crlfs = [match.start() - earlier for earlier, match in enumerate(re.finditer(b"\r\n", before))]
    head, tail = shared_ends(old, new)
    middle = new[head : len(new) - tail]
    result, position = bytearray(), 0
    for start in starts:
        first, last = (at + bisect_left(crlfs, at) for at in (start + head, start + len(old) - tail))
        result += before[position:first]
        result += middle.replace(b"\n", _line_end(before, first)) if crlfs and b"\n" in middle else middle
        position = last
    return bytes(result + before[position:])


def shared_ends(a: Sequence[object], b: Sequence[object]) -> tuple[int, int]:
    """How much is the same at the start, and then at the end."""

    def shared(a: Sequence[object], b: Sequence[object]) -> int:
        differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
        return next(differing, min(len(a), len(b)))

    head = shared(a, b)
    return head, shared(a[head:][::-1], b[head:][::-1])


def _line_end(data: bytes, at: int) -> bytes:
    newline = data.find(b"\n", at)
    newline = data.rfind(b"\n") if newline < 0 else newline
    return b"\r\n" if newline > 0 and data[newline - 1 : newline] == b"\r" else b"\n"
