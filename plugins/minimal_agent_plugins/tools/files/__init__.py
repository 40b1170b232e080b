"""Tools that read, write and search the workspace's files."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .edit import EditFile, EditNotebook
    from .glob import Glob
    from .grep import Grep
    from .read import ReadFile
    from .write import WriteFile

    return [ReadFile, WriteFile, EditFile, EditNotebook, Glob, Grep]


@hookimpl
def register_state() -> list[object]:
    from .tracking import ReadLog

    return [ReadLog]
