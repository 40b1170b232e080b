"""Tools that read, write and search the workspace's files."""

from minimal_agent import hookimpl


@hookimpl
def register_tools() -> list[object]:
    from .glob import Glob
    from .grep import Grep
    from .read import ReadFile
    from .write import EditFile, WriteFile

    return [ReadFile, WriteFile, EditFile, Glob, Grep]


@hookimpl
def register_state() -> list[object]:
    from .tracking import ReadLog

    return [ReadLog]
