"""A session's to-do list, for front ends."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from attrs import define

from minimal_agent.bus import Event
from minimal_agent.session import State

Status = Literal["pending", "in_progress", "completed"]


class Todo(TypedDict):
    """One step of the work."""

    content: str
    status: Status


class Todos(State):
    """The list as the model last wrote it."""

    name = "todos.list"

    def reset(self) -> None:
        self.items: list[Todo] = []
        self.versions: list[tuple[str | None, list[Todo]]] = []
        """Each list so far, with the id of the call that wrote it."""

    def apply(self, data: Mapping[str, Any]) -> None:
        self.items = data["items"]
        self.versions.append((data["call"], self.items))


@define
class TodosChanged(Event):
    """The model has written the list. With its `title` and `markdown`, any front end shows it as a card."""

    type = "todos.changed"
    title: str
    markdown: str
    items: list[Todo]
