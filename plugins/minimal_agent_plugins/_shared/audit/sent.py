"""Which parts of a request its body carries.

An encoder may leave out reasoning or media, and a caller's own fields may replace the rest. Every format
is JSON, so looking for the texts among its strings needs no knowledge of any one of them.
"""

import json
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from minimal_agent._values.messages import AudioPart, ContentPart, ImagePart, Message, TextPart


class Body:
    """The strings of a request. Raises `ValueError` if it is not JSON."""

    def __init__(self, data: bytes) -> None:
        self._strings = Counter(filter(None, map(_comparable, _strings(json.loads(data)))))
        self._joined = "\0".join(self._strings)
        self._by_initial = defaultdict[str, list[str]](list)
        for each in self._strings:
            self._by_initial[each[0]].append(each)

    def messages(self, assembled: list[Message]) -> list[Message]:
        """Those that were sent, each without the parts that were not."""
        # Each string stands for one text. Of equal reasonings, the latest are the ones sent back.
        spare = self._strings - Counter(_comparable(message.text) for message in assembled)
        sent = []
        for message in reversed(assembled):
            left_out: dict[str, Any] = {}
            if message.reasoning and not self._take(message.reasoning, spare):
                left_out["reasoning"] = None
            if isinstance(message.content, list):
                parts = [part for part in message.content if self._has_part(part)]
                if len(parts) < len(message.content):
                    left_out["content"] = parts
            if self._has_text(message.text):
                sent.append(message.model_copy(update=left_out) if left_out else message)
        return sent[::-1]

    def tools(self, offered: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Those that were sent. A name may have been changed to one that the provider takes."""
        return [
            tool for tool in offered if tool["name"] in self._strings or self._has_text(tool["description"])
        ]

    def _has_text(self, text: str) -> bool:
        text = _comparable(text)
        if not text or text in self._strings:
            return True
        lines = (line.strip() for line in text.split("\n"))
        return all(line in self._joined for line in lines) or self._take(text, self._strings.copy())

    def _has_part(self, part: ContentPart) -> bool:
        if isinstance(part, TextPart):
            return True
        if isinstance(part, ImagePart):
            source = part.image_url.url
        elif isinstance(part, AudioPart):
            source = part.input_audio.data
        else:
            source = part.file.file_data or part.file.file_id or ""
        data = source.rpartition(",")[2]
        if data in self._joined:
            return True
        with suppress(ValueError):  # a text file may go as its text
            return self._has_text(b64decode(data).decode("utf-8-sig"))
        return False

    def _take(self, text: str, strings: Counter[str]) -> bool:
        """Whether the text is one of the strings, or several in a row. They are used up if so."""
        rest, used = _comparable(text), Counter[str]()
        while rest:
            starts = (
                [rest] if strings[rest] > used[rest] else filter(rest.startswith, self._by_initial[rest[0]])
            )
            block = max((each for each in starts if strings[each] > used[each]), key=len, default=None)
            if block is None:
                return False
            used[block] += 1
            rest = rest[len(block) :].lstrip()
        strings.subtract(used)
        return True


def _comparable(text: str) -> str:
    """Without what an encoder may trim or mend: outer blanks and lone surrogates."""
    return text.encode(errors="ignore").decode().replace("\ufffd", "").strip()


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
