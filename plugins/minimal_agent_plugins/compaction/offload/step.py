"""Storing a result whole, and shortening it."""

from collections.abc import Mapping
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


class OffloadConfig(BaseModel):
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
