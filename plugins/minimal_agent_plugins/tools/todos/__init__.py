"""`todo_write`: a to-do list that the model keeps and the person sees."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .tool import TodoWrite

    return [TodoWrite]


@hookimpl
def register_state() -> list[object]:
    from .api import Todos

    return [Todos]


@hookimpl(trylast=True)  # after compaction, to see what that leaves out
def register_projections() -> list[object]:
    from .reminder import Reminder

    return [Reminder]
