"""The tool."""

from typing import Annotated, get_args

from pydantic import BaseModel, StringConstraints, WithJsonSchema

from minimal_agent import BaseTool, ToolContext
from minimal_agent.cli import markdown_text
from minimal_agent.tools import ToolError, ToolInput

from .api import Status, Todo, Todos, TodosChanged

MAX_ITEMS = 50
MAX_TEXT = 300
_ROWS = {"pending": "☐ {}", "in_progress": "▶ **{}**", "completed": "☑ ~~{}~~"}
# Written out, since the generated schema takes more tokens.
_ITEM_SCHEMA = {
    "type": "object",
    "properties": {
        "content": {"type": "string"},
        "status": {"type": "string", "enum": list(get_args(Status))},
    },
}


class Item(BaseModel, defer_build=True):
    content: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT)]
    status: Status = "pending"


class TodoWriteInput(ToolInput):
    """Replace the to-do list that the user sees. Only for long tasks; send it along with other calls."""

    todos: list[Annotated[Item, WithJsonSchema(_ITEM_SCHEMA)]]


class TodoWrite(BaseTool[TodoWriteInput, str]):
    """`todo_write`: replaces the session's to-do list."""

    name = "todo_write"
    input_schema = TodoWriteInput
    is_read_only = True

    async def invoke(self, args: TodoWriteInput, ctx: ToolContext, *, todos: Todos) -> str:
        if len(args.todos) > MAX_ITEMS:
            raise ToolError(f"The list takes at most {MAX_ITEMS} items. Merge some.")
        items = [Todo(content=ctx.session.redact(each.content), status=each.status) for each in args.todos]
        todos.record(items=items, call=ctx.tool_call_id)
        done = f"{sum(each['status'] == 'completed' for each in items)} of {len(items)} done"
        rows = [_ROWS[each["status"]].format(markdown_text(each["content"], MAX_TEXT)) for each in items]
        ctx.session.events.emit(TodosChanged(f"To-do: {done}", "  \n".join(rows), items))
        return f"Saved: {done}."
