"""Telling which tool call a streamed fragment belongs to, whatever the server does with indexes and ids."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from attrs import Factory, define

from minimal_agent.llm import LLMTool, ToolCallDelta

from .aliases import ArgumentNames, may_hold_alias, tool_alias, tool_name
from .wire import as_object, as_text, load


@define
class _Call:
    index: int
    id: str = ""
    name: str = ""
    is_named: bool = False
    """Whether the name was passed on. Until then it may grow."""
    arguments: list[str] = Factory(list)
    names: ArgumentNames | None = None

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
        self._calls: list[_Call] = []
        self._latest: dict[int | None, _Call] = {}
        """By the server's index. Under None is the latest of all."""
        self._by_id: dict[tuple[int | None, str], _Call] = {}

    @property
    def count(self) -> int:
        return len(self._calls)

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
            if call_id and call.id and call_id != call.id:
                call = None
            elif not call.is_named and (longer := self._longer_name(call.name, name)):
                call.name = longer
            elif name != call.name:
                call = None
            elif arguments.lstrip().startswith("{") and call.is_whole():
                if call_id and arguments == "".join(call.arguments):
                    return None  # the same call said again must not run twice
                call = None
        if call is None:
            call = _Call(self.count)
            self._calls.append(call)

        new_id = call_id if call_id and not call.id else None
        call.id, call.name = call.id or call_id, call.name or name
        if arguments:
            call.arguments.append(arguments)
        if arguments and (not whole or may_hold_alias(arguments)):
            call.names = call.names or ArgumentNames(self._tools, tool_name(call.name, self._tools))
            arguments = call.names.restored(arguments)
        self._latest[index] = self._latest[None] = call
        if call.id:
            self._by_id[index, call.id] = self._by_id[None, call.id] = call
        is_ready = call.name and not call.is_named and (whole or not self._may_grow(call))
        return ToolCallDelta(
            index=call.index,
            id=new_id,
            name=self._pass_name(call) if is_ready else None,
            arguments=arguments or None,
        )

    def held_names(self) -> list[ToolCallDelta]:
        """At the reply's end, the names that could still have grown."""
        held = [call for call in self._calls if call.name and not call.is_named]
        return [ToolCallDelta(index=call.index, name=self._pass_name(call)) for call in held]

    def _pass_name(self, call: _Call) -> str:
        call.is_named = True
        return tool_name(call.name, self._tools)

    @cached_property
    def _offered(self) -> set[str]:
        return {tool_alias(tool.name) for tool in self._tools}

    def _may_grow(self, call: _Call) -> bool:
        if call.arguments and call.name in self._offered:
            return False
        return any(name != call.name and name.startswith(call.name) for name in self._offered)

    def _longer_name(self, start: str, piece: str) -> str | None:
        """The name so far, if the piece goes on towards that of an offered tool."""
        longer = start + piece
        return longer if any(name.startswith(longer) for name in self._offered) else None
