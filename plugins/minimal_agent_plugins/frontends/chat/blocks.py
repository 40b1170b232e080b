"""Cutting streamed markdown into blocks, so that each is drawn for good only once."""

import re
from typing import NamedTuple

LONG = 12
"""Lines after which a list or code is cut."""
PREVIEW = 3000
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"[-*+] |\d+[.)] ")


class Block(NamedTuple):
    text: str
    joined: bool
    """Whether it goes on from the last one, with no gap."""


class Blocks:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._pieces: list[str] = []
        self._opener: re.Match[str] | None = None
        self._joined = False

    def feed(self, text: str) -> list[Block]:
        """The blocks that this text completes."""
        *ended, rest = text.split("\n")
        done = []
        for end in ended:
            line, self._pieces = "".join([*self._pieces, end]).removesuffix("\r"), []
            done += self._add(line)
        if rest:
            self._pieces.append(rest)
        return done

    def finish(self) -> list[Block]:
        return (self.feed("\n") if self._pieces else []) + self._cut(joined=False)

    @property
    def preview(self) -> Block:
        """The end of the unfinished block."""
        lines = [*self._lines[-4 * LONG :], "".join(self._pieces[-PREVIEW:])]
        return Block("\n".join(line[-PREVIEW:] for line in lines)[-PREVIEW:], self._joined)

    def _add(self, line: str) -> list[Block]:
        done, fence, long = [], _FENCE.match(line), len(self._lines) >= LONG
        if opener := self._opener:
            if (
                fence
                and fence[2].startswith(opener[2])
                and line.strip() == fence[2]
                and len(fence[1]) < len(opener[1]) + 4
            ):
                self._opener = None
            elif long and not opener[1] and line.strip() and self._lines[-1].strip():
                done = self._cut(joined=True)
                self._lines = [opener.string]
        else:
            if self._lines and line[:1].strip():
                if not self._lines[-1].strip():
                    done = self._cut(joined=False)
                elif long and _ITEM.match(line):
                    done = self._cut(joined=True)
            self._opener = fence
        self._lines.append(line)
        return done

    def _cut(self, *, joined: bool) -> list[Block]:
        block = Block("\n".join(self._lines), self._joined)
        self._lines, self._joined = [], joined
        return [block] if block.text.strip() else []
