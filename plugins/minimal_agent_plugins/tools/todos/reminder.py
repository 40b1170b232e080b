"""Keeps the list before the model once the call that wrote it has been compacted away."""

from minimal_agent import Message, Role

from .api import Todos

HEADING = "Your to-do list, as you wrote it in messages that are left out here. It is not a new request."


class Reminder:
    name = "todos"

    def __init__(self, todos: Todos) -> None:
        self._todos = todos
        self._message: Message | None = None

    async def project(self, messages: list[Message]) -> list[Message]:
        if not self._todos.versions:
            return messages
        calls = (call for message in messages for call in message.tool_calls or ())
        shown = {call.id for call in calls}
        # The last one that is left out, even if a later one is shown: so the prefix holds until the next cut.
        items = next((items for call, items in reversed(self._todos.versions) if call not in shown), None)
        if not items:
            return messages
        text = "\n".join([HEADING, *(f"- [{each['status']}] {each['content']}" for each in items)])
        if self._message is None or self._message.content != text:
            self._message = Message(role=Role.USER, content=text)
        return [self._message, *messages]
