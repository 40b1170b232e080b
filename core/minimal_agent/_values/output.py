"""The type of a run's answer, and how a request asks for it."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol

from attrs import frozen

from .messages import Message, Role
from .provider import LLMTool, SchemaSupport


class PartialReader(Protocol):
    """Reads one answer as it streams."""

    def add(self, text: str, *, is_last: bool = False) -> tuple[Any, Any] | None:
        """If there is news: the JSON data so far, and the value if that fits already, or else None."""


class OutputType(Protocol):
    """What `output=` names. The `models` plugin makes it. A misfit raises `OutputValidationError`."""

    description: Mapping[str, Any]
    """JSON values, of which `name` and `schema` are for the model. The schema is an object's."""

    def parse(self, text: str) -> Any:
        """The value in a model's answer."""

    def convert(self, value: Any) -> Any:
        """The value that a tool gave, as this type."""

    def is_instance(self, value: Any) -> bool:
        """Whether the value is of this type as it stands."""

    def partial_reader(self) -> PartialReader:
        """A new one, for one answer."""


@frozen
class OutputRequest:
    """How a call asks for the answer. It is recorded with the call, for a replay."""

    name: str
    schema: dict[str, Any]
    native: SchemaSupport | Literal["instead_of_tools"] | None = None
    """When `response_format` is used, and not the tool. None, in older records, has no tool and no note."""
    tool_name: str = ""

    def uses_format(self, tools: Sequence[LLMTool]) -> bool:
        """`tools` are the agent's."""
        return self.native in ("with_tools", "instead_of_tools") or (self.native != "never" and not tools)

    def response_format(self) -> dict[str, Any]:
        """The option that asks for the answer in the provider's own mode."""
        return {"type": "json_schema", "json_schema": {"name": self.name, "schema": self.schema}}

    def tools(self, tools: Sequence[LLMTool]) -> Sequence[LLMTool]:
        """Those to offer in place of the agent's."""
        if self.native == "instead_of_tools":
            return ()
        return tools if self.native is None or self.uses_format(tools) else (*tools, self._tool)

    def noted(self, messages: list[Message], tools: Sequence[LLMTool]) -> list[Message]:
        """With a note in the system message, since a server may hide the schema from the model."""
        if self.native in (None, "with_tools") or not messages:
            return messages
        note = (
            self._note if self.uses_format(tools) else f"Give your final answer by calling {self.tool_name}."
        )
        if messages[0].role is Role.SYSTEM:
            note, messages = f"{messages[0].text}\n\n{note}", messages[1:]
        return [Message(role=Role.SYSTEM, content=note), *messages]

    @cached_property
    def _note(self) -> str:
        return f"Give your final answer as JSON alone, fitting this schema:\n{json.dumps(self.schema)}"

    @cached_property
    def _tool(self) -> LLMTool:
        description = "Give the final answer, which ends the task. Call it last, and by itself."
        return LLMTool(name=self.tool_name, description=description, parameters=self.schema)
