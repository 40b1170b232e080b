"""Tells the model about the workspace: where it is, its files, its git status and its AGENTS.md."""

from minimal_agent import hookimpl

requires = ("environment",)


@hookimpl
def register_context_sources() -> list[object]:
    from .files import DirectoryTreeSource, WorkspaceSource
    from .git import GitStatusSource
    from .instructions import AgentsMdSource, FolderInstructions
    from .shell import ShellRules

    return [
        WorkspaceSource,
        ShellRules,
        GitStatusSource,
        DirectoryTreeSource,
        AgentsMdSource,
        FolderInstructions,
    ]
