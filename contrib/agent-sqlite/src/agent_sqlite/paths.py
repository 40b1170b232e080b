"""Which files may be opened."""

import os
from pathlib import Path

from minimal_agent.config import user_dir
from minimal_agent.tools import ToolError


def locate(written: str, workspace: Path, records: Path | None, *, trusted: bool) -> Path:
    """The real path of a database. It looks at the disk, so it blocks."""
    try:
        root = workspace.resolve()
        given = Path(os.path.normpath(root / Path(written).expanduser()))
        real = given.resolve()
        private = [folder.resolve() for folder in (root / ".minimal_agent", user_dir(), records) if folder]
        exists = real.is_file()
    except (OSError, RuntimeError, ValueError) as error:
        raise ToolError(f"{written[:200]!r} is not a usable path: {error}") from None
    if not real.is_relative_to(root):
        # A link is the workspace's content, whoever named it.
        if given.is_relative_to(root):
            raise ToolError(f"{written} is a link that leads outside the workspace. Name its target instead.")
        if not trusted:
            raise ToolError(
                f"{written} is outside the workspace, and the file that names it is not trusted. "
                "Read the file, then run: minimal-agent trust"
            )
    folded = Path(str(real).casefold())
    if ".minimal_agent" in folded.parts or any(folded.is_relative_to(str(p).casefold()) for p in private):
        raise ToolError(f"{written} is among the agent's own records, which are kept from the model.")
    if not exists:
        raise ToolError(f"There is no database file at {written}.")
    return real
