"""Telling which tool call a streamed fragment belongs to, whatever the server does with indexes and ids."""

import json
from collections.abc import Sequence
from typing import Any

from attrs import Factory, define

from minimal_agent.llm import LLMTool, ToolCallDelta

from .aliases import tool_name
from .wire import as_object, as_text, load


@define
class _Call:
    index: int
    id: str = ""
    name: str = ""
    arguments: list[str] = Factory(list)

    def is_whole(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")):
            return False
        try:
            load("".join(self.arguments).encode("utf-8", "replace"))
        except ValueError:
            return False
        return True


class CallTracker:
    """Gives each call of one reply an index of its own, and its id and name once."""

    def __init__(self, tools: Sequence[LLMTool]) -> None:
        self._tools = tools
        self._count = 0
        self._latest: dict[int | None, _Call] = {}
        """By the server's index. Under None is the latest of all."""
        self._by_id: dict[tuple[int | None, str], _Call] = {}

    @property
    def position(self) -> int:
        """Of the call that the latest fragment belonged to."""
        return self._latest[None].index if self._latest else 0

    def delta(self, fragment: dict[str, Any], *, whole: bool) -> ToolCallDelta | None:
        """`whole` says that the fragment is a call by itself, as in a reply that was not streamed."""
        function = as_object(fragment.get("function"))
        call_id = str(given) if type(given := fragment.get("id")) in (str, int) else ""
        name, arguments = as_text(function.get("name")), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        if not (call_id or name or arguments):
            return None
        index = given if isinstance(given := fragment.get("index"), int) else None

        call = None if whole else self._by_id.get((index, call_id)) or self._latest.get(index)
        if call and name and call.name:
            if name != call.name or (call_id and call.id and call_id != call.id):
                call = None
            elif arguments.lstrip().startswith("{") and call.is_whole():
                if call_id and arguments == "".join(call.arguments):
                    return None  # the same call said again must not run twice
                call = None
        if call is None:
            call = _Call(self._count)
            self._count += 1

        delta = ToolCallDelta(
            index=call.index,
            id=call_id if call_id and not call.id else None,
            name=tool_name(name, self._tools) if name and not call.name else None,
            arguments=arguments or None,
        )
        call.id, call.name = call.id or call_id, call.name or name
        if arguments:
            call.arguments.append(arguments)
        self._latest[index] = self._latest[None] = call
        if call.id:
            self._by_id[index, call.id] = self._by_id[None, call.id] = call
        return delta
