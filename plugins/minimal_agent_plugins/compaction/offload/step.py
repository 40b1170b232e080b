"""Storing a result whole, and shortening it."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from attrs import define, field
from pydantic import BaseModel, Field

from minimal_agent import Message
from minimal_agent.agent import TurnStep
from minimal_agent.llm import Facts, Models
from minimal_agent.session import Blobs, State
from minimal_agent.tools import AnyTool

BYTES_PER_TOKEN = 3
SMALLEST = 1024
_PAGE_END = re.compile(r"\n\[[\d,]+ bytes in all\. (Continue with offset=\d+|That is the end)\.\]")


class OffloadConfig(BaseModel, defer_build=True):
    max_bytes: int = Field(16 * 1024, ge=SMALLEST)


class Offloaded(State):
    name = "offload.result"

    def reset(self) -> None:
        self.keys: dict[str, str] = {}
        """Each stored result's blob, by the id that the model knows it by."""
        self.page = SMALLEST
        """The limit that was last in force, which the reader keeps to as well."""

    def apply(self, data: Mapping[str, Any]) -> None:
        self.keys[data["id"]], self.page = data["blob"], data["limit"]


async def whole(text: str, offloaded: Offloaded, blobs: Blobs) -> str:
    """A stored result's text, with any part that was left out."""
    stored = {key: await blobs.get(key) for key in _keys_in(text, offloaded)}
    return whole_from(text, offloaded, stored.get)


def whole_from(text: str, offloaded: Offloaded, read: Callable[[str], bytes | None]) -> str:
    """The same as `whole`, outside a run. `read` gives a blob by its key."""
    for data in map(read, _keys_in(text, offloaded)):
        # A result could quote another's note.
        if data and data.startswith(text[:200].encode(errors="backslashreplace")):
            return data.decode()
    return text


def _keys_in(text: str, offloaded: Offloaded) -> list[str]:
    names = re.findall(r'read_result\(id="(r\d+)", offset=\d+\)\.\]', text)
    return [offloaded.keys[name] for name in names if name in offloaded.keys]


@define(eq=False)
class Offload(TurnStep):
    _config: OffloadConfig
    _blobs: Blobs
    _offloaded: Offloaded
    _models: Models
    _facts: Facts | None = None

    _window: int | None = field(init=False, default=None)
    """In bytes."""

    async def before_run(self) -> None:
        tokens = (await self._facts.of(self._models.current)).context_window if self._facts else None
        self._window = tokens and tokens * BYTES_PER_TOKEN

    after_handoff = before_run

    async def restore_result(self, result: Message) -> Message:
        if not (self._offloaded.keys and isinstance(result.content, str)):
            return result
        keys = _keys_in(result.content, self._offloaded)
        stored = {key: await self._blobs.get_and_keep(key) for key in keys}
        text = whole_from(result.content, self._offloaded, stored.get) if stored else result.content
        return result if text is result.content else result.model_copy(update={"content": text})

    async def take_in_result(self, tool: AnyTool | None, result: Message) -> Message:
        if tool is None and self._offloaded.keys and _PAGE_END.search(result.text[-300:]):
            return result  # a page of read_result, which is not offered until the run starts
        await self.before_run()
        return self.keep_result(tool, result)

    def keep_result(self, tool: AnyTool | None, result: Message) -> Message:
        limit = allowed = self._config.max_bytes
        if self._window:
            limit = allowed = max(SMALLEST, min(limit, self._window // 8))
        if tool and tool.limits_output:
            # It pages for itself, so it keeps its own limit unless one page would fill half the window.
            if not self._window:
                return result
            allowed = max(limit, self._window // 2)
        text = result.content
        if not isinstance(text, str) or len(text) * 4 <= allowed:  # a character is 4 bytes at most
            return result
        data = text.encode(errors="backslashreplace")
        if len(data) <= allowed:
            return result
        name = f"r{len(self._offloaded.keys) + 1}"
        self._offloaded.record(id=name, blob=self._blobs.put(data), limit=limit)
        head, tail = (part.decode(errors="ignore") for part in (data[: limit // 4], data[-(limit // 8) :]))
        note = (
            f"[{len(data):,} bytes in all. The middle is left out: "
            f'page or search it with read_result(id="{name}", offset={len(head.encode())}).]'
        )
        return result.model_copy(update={"content": f"{head}\n\n{note}\n\n{tail}"})
