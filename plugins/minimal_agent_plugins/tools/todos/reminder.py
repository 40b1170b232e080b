"""Keeps the list before the model once the call that wrote it has been compacted away."""

from minimal_agent import Message, Role
from minimal_agent.plugins import catch_up

from .api import Todos

HEADING = "Your to-do list, as you wrote it in messages that are left out here. It is not a new request."


class Reminder:
    name = "todos"
    sees_system = True
    needs_copy = False

    def __init__(self, todos: Todos) -> None:
        self._todos = todos
        self._message: Message | None = None
        self._given: list[Message] = []
        self._shown: set[str] = set()

    async def project(self, messages: list[Message]) -> list[Message]:
        if not self._todos.versions:
            return messages
        shown = self._calls_in(messages)
        # The last one that is left out, even if a later one is shown: so the prefix holds until the next cut.
        items = next((items for call, items in reversed(self._todos.versions) if call not in shown), None)
        if not items:
            return messages
        text = "\n".join([HEADING, *(f"- [{each['status']}] {each['content']}" for each in items)])
        if self._message is None or self._message.content != text:
            self._message = Message(role=Role.USER, content=text)
        held = int(bool(messages) and messages[0].role is Role.SYSTEM)
        return [*messages[:held], self._message, *messages[held:]]

    def _calls_in(self, messages: list[Message]) -> set[str]:
        """Their ids. While the messages only grow, only the new ones are read."""
        known = len(self._given)
        if catch_up(self._given, messages) < known:
            self._shown, known = set(), 0
        self._shown.update(call.id for message in messages[known:] for call in message.tool_calls or ())
        return self._shown
