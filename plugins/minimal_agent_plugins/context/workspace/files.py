"""The workspace's place and tree."""

import platform
from datetime import date

from minimal_agent import SessionView
from minimal_agent.context import Placement
from minimal_agent.plugins import with_services
from minimal_agent_plugins.environment.api import Environment

MAX_ENTRIES = 200
NOISE = frozenset({".git", ".minimal_agent", ".venv", "node_modules", "__pycache__"})


class WorkspaceSource:
    """Tells the model where it works."""

    name = tag = "workspace"
    placement = Placement.SESSION
    stays = True
    lifetime = "process"

    async def gather(self, session: SessionView) -> str | None:
        """The working directory, the platform and the date."""
        if session.workspace_root is None:
            return None
        system, today = platform.system(), date.today()
        return f"Working directory: {session.workspace_root}\nPlatform: {system}\nDate: {today}"


class DirectoryTreeSource:
    """Shows the model the workspace's files."""

    name = "directoryStructure"
    placement = Placement.SESSION
    stays = True
    include = "default_prompt"
    lifetime = "process"

    def __init__(self, max_depth: int = 3) -> None:
        self.max_depth = max_depth

    @with_services
    async def gather(self, session: SessionView, *, environment: Environment) -> str | None:
        """Up to 200 entries, shallowest first, down to `max_depth`."""
        if session.workspace_root is None:
            return None
        # Level by level, so that a huge tree is left as soon as the limit is reached.
        entries: list[tuple[list[str], bool]] = []
        for depth in range(1, self.max_depth + 1):
            listing = await environment.walk(session.workspace_root, depth=depth)
            found = [(each.path.split("/"), each.kind == "folder") for each in listing.entries]
            entries = [each for each in found if NOISE.isdisjoint(each[0])]
            if len(entries) > MAX_ENTRIES:
                break
        shown = sorted(sorted(entries, key=lambda each: len(each[0]))[:MAX_ENTRIES])
        lines = [
            f"{'  ' * (len(parts) - 1)}{_plain(parts[-1])}{'/' * is_folder}" for parts, is_folder in shown
        ]
        return "\n".join([*lines, "(more is left out)"] if len(entries) > MAX_ENTRIES else lines)


def _plain(name: str) -> str:
    return name if name.isprintable() else repr(name)
