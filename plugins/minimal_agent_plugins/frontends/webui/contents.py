"""What was said and done in one session, in the form that a search needs. It blocks."""

import re
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property

from minimal_agent import Role
from minimal_agent.audit import Source, read_events
from minimal_agent.session import Records

_ACCENTS = re.compile("[\u0300-\u036f]")
_BEFORE, _AFTER = 24, 90


def fold(text: str) -> str:
    """Without case, accents or width. Other marks stay, since in many scripts they are the vowels."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())


class Contents:
    """Words match anywhere in the text, since not every script has spaces."""

    def __init__(self, records: Records) -> None:
        self._records = records
        messages = Source.of(records).log.live
        said = (each.text for each in messages if each.role in (Role.USER, Role.ASSISTANT))
        self.lines = [" ".join(text.split()) for text in said if text.strip()]
        """One for each message."""
        self.folded = fold("\n".join(self.lines))
        self.tools = {call.name for each in messages for call in each.tool_calls or ()}
        self.size = sum(map(sys.getsizeof, (self.folded, self.lines, self.tools, *self.lines)))
        """About how many bytes it holds."""

    @cached_property
    def has_error(self) -> bool:
        """Whether a run or a tool failed."""
        events = read_events(Source.of(self._records))
        ends = (each for each in events if each.get("type") in ("run.end", "tool.end"))
        return any(each["payload"].get("status") == "error" for each in ends)

    def snippet(self, words: Sequence[str]) -> tuple[str, str, str] | None:
        """The text before a match, the match and the text after, in the message with most of the words."""
        pairs = zip(self.lines, self.folded.split("\n"), strict=False)
        line, folded = max(pairs, key=lambda pair: sum(word in pair[1] for word in words), default=("", ""))
        found = [(folded.find(word), len(word)) for word in words if word in folded]
        if not found:
            return None
        at, size = min(found)

        def folded_length(end: int) -> int:
            return len(fold(line[:end]))

        places = range(len(line) + 1)
        start = bisect_right(places, at, key=folded_length) - 1
        end = bisect_left(places, at + size, key=folded_length)
        before = line[:start] if start <= _BEFORE else "…" + line[start - _BEFORE : start]
        return before, line[start:end], line[end : end + _AFTER]
