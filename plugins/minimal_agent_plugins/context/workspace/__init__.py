"""Tells the model about the workspace: where it is, its files, its git status and its AGENTS.md."""

from minimal_agent import hookimpl

requires = ("environment",)


@hookimpl
def register_context_sources() -> list[object]:
    from .files import AgentsMdSource, DirectoryTreeSource, WorkspaceSource
    from .git import GitStatusSource

    return [WorkspaceSource, GitStatusSource, DirectoryTreeSource, AgentsMdSource]
