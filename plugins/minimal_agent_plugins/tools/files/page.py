"""One page of a text, with its long lines cut."""

from codecs import getincrementaldecoder

MAX_PAGE = 256 * 1024
MAX_LINE = 2000
MAX_LINE_ALONE = 20_000
"""For a line that is asked for by itself, and in a file that is no longer than this."""
_MAX_MEASURED = 16 * 1024**2


class Page:
    """Takes a file piece by piece, and keeps only what it will show."""

    def __init__(self, size: int, offset: int, limit: int, column: int, *, numbered: bool = True) -> None:
        self._size, self._offset, self._limit, self._numbered = size, offset, limit, numbered
        self._column = column
        alone = limit == 1 or column > 0 or size <= MAX_LINE_ALONE
        self._width = MAX_LINE_ALONE if alone else MAX_LINE
        self._decoder = getincrementaldecoder("utf-8-sig")("backslashreplace")
        self._skipped = 0
        self._unfinished_line = False
        self._shown: list[str] = []
        self._room = MAX_PAGE
        self._cut_note: str | None = None
        # Of the line in hand: what is shown of it, its length so far, and its last character.
        self._kept, self._length, self._last = "", 0, ""
        self.full = False
        """Whether the file goes on after the page."""

    @property
    def lines(self) -> range:
        """Those that are shown, counted from 0."""
        return range(self._offset, self._offset + len(self._shown))

    def feed(self, piece: bytes) -> None:
        if wanted := self._offset - self._skipped:
            count = piece.count(b"\n")
            self._skipped += min(count, wanted)
            if count < wanted:
                self._unfinished_line = not piece.endswith(b"\n") if piece else self._unfinished_line
                return
            self._unfinished_line = False
            piece = piece.replace(b"\n", b" ", wanted - 1).partition(b"\n")[2]
        self._take(self._decoder.decode(piece))

    def _take(self, text: str) -> None:
        position = 0
        while position < len(text) and not self.full:
            if len(self._shown) == self._limit:
                self.full = True
                return
            newline = text.find("\n", position)
            part = text[position:newline] if newline >= 0 else text[position:]
            first = self._column - self._length
            self._kept += part[max(first, 0) : max(first + self._width, 0)]
            self._length += len(part)
            self._last = part[-1:] or self._last
            position += len(part) + 1
            if newline >= 0:
                self._length -= self._last == "\r"
                self._end_line()
            elif self._length > self._column + _MAX_MEASURED:
                self._end_line(at_least=True)
                self.full = True

    def _end_line(self, *, at_least: bool = False) -> None:
        number, end = self.lines.stop + 1, self._column + self._width
        line = "…" * (self._column > 0) + self._kept[: max(self._length - self._column, 0)]
        if self._length > end:
            line += f"…[{'over ' * at_least}{self._length - end:,} more characters]"
        if self._numbered:
            line = f"{number}\t{line}"
        self._room -= len(line.encode()) + 1
        if self._room < 0:
            self.full = True
        else:
            self._shown.append(line)
            if self._length > end and not self._cut_note:
                column = f", column={end}" if self._width == MAX_LINE_ALONE else ""
                self._cut_note = (
                    f"[Line {number} is cut. For more of it, use offset={number - 1}, limit=1{column}.]"
                )
        self._kept, self._length, self._last = "", 0, ""
        self._column = 0  # it is only the first line's

    def render(self) -> str:
        self._take(self._decoder.decode(b"", final=True))
        if self._length:
            self._end_line()
        if not self._shown:
            total = self._skipped + self._unfinished_line
            return f"[The file has only {total} lines.]" if total else "[The file is empty.]"
        notes = [self._cut_note] if self._cut_note else []
        if self.full:
            notes.append(
                f"[The file goes on ({self._size:,} bytes in all). Continue with offset={self.lines.stop}.]"
            )
        return "\n".join([*self._shown, *notes])
