"""A file's new bytes, worked out from its old ones. Nothing here touches a disk."""

from codecs import BOM_UTF8
from collections.abc import Sequence

from minimal_agent.tools import ToolError


def _encode(text: str) -> bytes:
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
    after = _encode(content)
    if before and after:
        if not _is_utf8(before):
            raise ToolError("The file is not UTF-8, and this would change its encoding. Use edit_file.")
        if b"\r" not in after and 2 * before.count(b"\r\n") > before.count(b"\n"):
            after = after.replace(b"\n", b"\r\n")
        if before.startswith(BOM_UTF8):
            after = BOM_UTF8 + after.removeprefix(BOM_UTF8)
    return after


def edited(before: bytes, old_string: str, new_string: str) -> bytes:
    """Replace the one match. LF and CRLF match each other, and only the bytes that differ change."""
    text, old, new = _lf(before), _lf(_encode(old_string)), _lf(_encode(new_string))
    if not old and before.removeprefix(BOM_UTF8):
        raise ToolError("old_string is empty. Give the text to replace.")
    if old == new:
        raise ToolError("old_string and new_string are the same, so there is nothing to change.")
    start = text.find(old) if old else len(text)
    if start < 0:
        hint = "Copy it exactly, with its indentation and without line numbers."
        if not _is_utf8(before):
            hint += " Leave out bytes shown like \\xe9: the file is not UTF-8."
        raise ToolError(f"old_string was not found. {hint}")
    if (second := text.find(old, start + 1)) >= 0:
        lines = " and ".join(str(text.count(b"\n", 0, at) + 1) for at in (start, second))
        raise ToolError(
            f"old_string matches {max(text.count(old), 2)} times, first on lines {lines}. "
            "Add the text around it until it matches once."
        )
    if not new.isascii() and not _is_utf8(before):
        raise ToolError("The file is not UTF-8, so only ASCII text can be put in without mixing encodings.")
    head, tail = shared_ends(old, new)
    first, last = (_position(before, text, at) for at in (start + head, start + len(old) - tail))
    middle = new[head : len(new) - tail]
    return before[:first] + middle.replace(b"\n", _line_end(before, first)) + before[last:]


def shared_ends(a: Sequence[object], b: Sequence[object]) -> tuple[int, int]:
    """How much is the same at the start, and then at the end."""

    def shared(a: Sequence[object], b: Sequence[object]) -> int:
        differing = (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
        return next(differing, min(len(a), len(b)))

    head = shared(a, b)
    return head, shared(a[head:][::-1], b[head:][::-1])


def _position(original: bytes, text: bytes, at: int) -> int:
    """Where a place in `text`, which has only LF, is in the original."""
    newlines = text.count(b"\n", 0, at)
    if not newlines:
        return at
    line_start = original.replace(b"\n", b" ", newlines - 1).index(b"\n") + 1
    return line_start + at - (text.rindex(b"\n", 0, at) + 1)


def _line_end(data: bytes, at: int) -> bytes:
    newline = data.find(b"\n", at)
    newline = data.rfind(b"\n") if newline < 0 else newline
    return b"\r\n" if newline > 0 and data[newline - 1 : newline] == b"\r" else b"\n"
